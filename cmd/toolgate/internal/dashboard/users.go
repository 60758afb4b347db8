package dashboard

import (
	"net/http"
	"strconv"

	"github.com/toolgate/toolgate/store"
)

const changesPerPage = 100

func (s *Server) users(r *request) (*view, error) {
	users, err := s.config.Store.Users().List(r.Context())
	return &view{template: "users", Title: "Users", Section: "admin", Data: users}, err
}

func (s *Server) changeUserByForm(w http.ResponseWriter, r *request) error {
	if err := s.actOnUser(r, r.PostFormValue("action"), r.PostFormValue("name")); err != nil {
		return err
	}
	return r.redirect(w, "users")
}

// actOnUser can end a user's access, or restore it. Only the command line gives out tokens.
func (s *Server) actOnUser(r *request, action, name string) error {
	users := s.config.Store.Users().By(r.person.Name)
	switch action {
	case "sign-out":
		return users.SignOut(r.Context(), name)
	case "revoke":
		if name == r.person.Name {
			return badRequest("You cannot revoke yourself here, since only the command line could let you in again.")
		}
		return users.Revoke(r.Context(), name)
	case "restore":
		return users.Restore(r.Context(), name)
	}
	return errBadForm
}

// A changeList is a page of changes, newest first.
type changeList struct {
	Changes    []store.Change `json:"changes"`
	NextCursor string         `json:"next_cursor,omitempty"`
}

func (s *Server) listChanges(r *request) (list changeList, err error) {
	var before int64
	if cursor := r.URL.Query().Get("cursor"); cursor != "" {
		if before, err = strconv.ParseInt(cursor, 10, 64); err != nil {
			return list, errBadCursor
		}
	}
	list.Changes, err = s.config.Store.Changes(r.Context(), before, changesPerPage+1)
	if len(list.Changes) > changesPerPage {
		list.Changes = list.Changes[:changesPerPage]
		list.NextCursor = strconv.FormatInt(list.Changes[changesPerPage-1].Number, 10)
	}
	return list, err
}

func (s *Server) changes(r *request) (*view, error) {
	list, err := s.listChanges(r)
	return &view{template: "changes", Title: "Changes", Section: "admin", Data: list}, err
}
