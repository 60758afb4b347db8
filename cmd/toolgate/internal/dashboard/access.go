package dashboard

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/store"
)

// There are two ways in. A dashboard on loopback that has no users, no public address and no identity
// provider answers under a secret path, to whoever knows it. Any other answers at the root, to a user's
// token or a browser's sign-in. Both are looked up for each request, so a revocation holds at once.

const maxBodyBytes = 64 << 10

// A person is who sent a request.
type person struct {
	Name string     `json:"name"`
	Role store.Role `json:"role"`
}

// CanDecide reports whether the person may decide calls and go on with runs.
func (p person) CanDecide() bool { return p.Role.Includes(store.Approver) }

// IsAdmin reports whether the person may manage keys and users.
func (p person) IsAdmin() bool { return p.Role.Includes(store.Admin) }

// A visit is what the guard has found out about a request.
type visit struct {
	*snapshot
	root string // the path of the overview; any but "/" holds the secret
}

type visitKey struct{}

// A request is one that has passed the guard.
type request struct {
	*http.Request
	visit
	person person // zero on a path that needs no sign-in
}

func (v visit) bySecret() bool { return v.root != "/" }

func (r *request) redirect(w http.ResponseWriter, page string) error {
	http.Redirect(w, r.Request, r.root+page, http.StatusSeeOther)
	return nil
}

// readRun returns a run as the person may see it. A waiting call is masked less, so that the model cannot
// hide its input from an approver. Somebody who cannot decide it has no need of that.
func (r *request) readRun(id string) (*timeline.Run, error) {
	run, err := r.source.Run(r.Context(), id)
	if err != nil || r.person.CanDecide() {
		return run, err
	}
	for _, step := range run.Waiting() {
		step.Request.Masked = step.Request.Masked || !bytes.Equal(step.Request.Input, step.Call.Input)
		step.Request.Input = step.Call.Input
	}
	return run, nil
}

// guard refuses the requests of other sites and, while there is a secret address, those that lack it.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "+
			"form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		v, refusal := s.admit(r)
		switch {
		case refusal != nil && isAPI(r):
			writeProblem(w, refusal)
		case refusal != nil:
			http.Error(w, refusal.Message, refusal.status)
		case r.URL.Path+"/" == v.root:
			http.Redirect(w, r, v.root, http.StatusFound)
		default:
			r = r.WithContext(context.WithValue(r.Context(), visitKey{}, v))
			http.StripPrefix(strings.TrimSuffix(v.root, "/"), next).ServeHTTP(w, r)
		}
	}), maxBodyBytes)
}

// admit does not know yet who is asking, so it gives the cause of a failure only to the log.
func (s *Server) admit(r *http.Request) (visit, *problem) {
	current, err := s.current()
	if err != nil {
		return visit{}, newProblem(http.StatusServiceUnavailable, "bad_config",
			`The config cannot be read, so it is not known what to mask or whom to let in. "toolgate check" says why.`)
	}
	mustSignIn, err := s.needsSignIn(r.Context(), current.Settings)
	if err != nil {
		log.Print(err)
		return visit{}, errUnavailable
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	hasSecret := subtle.ConstantTimeCompare([]byte(first), []byte(s.secret)) == 1
	switch {
	case isCrossSite(r, current.URL):
		return visit{}, newProblem(http.StatusForbidden, "cross_site", "The dashboard takes no requests from other sites. Behind a proxy, set ui.url to its address.")
	case mustSignIn && hasSecret:
		return visit{}, newProblem(http.StatusUnauthorized, "unauthorized", "This address is closed, since people must now sign in. Open %s/", s.publicOrigin(current.Settings))
	case mustSignIn:
		return visit{current, "/"}, nil
	case !config.IsLoopback(hostOf(r)): // a name that some other site has pointed at this machine
		return visit{}, newProblem(http.StatusForbidden, "forbidden", "The dashboard answers only to localhost.")
	case !hasSecret:
		return visit{}, newProblem(http.StatusUnauthorized, "unauthorized", `Open the whole address that "toolgate ui" printed. Its secret changes at each start.`)
	}
	return visit{current, "/" + s.secret + "/"}, nil
}

func (s *Server) needsSignIn(ctx context.Context, settings *Settings) (bool, error) {
	if s.mustSignIn.Load() {
		return true, nil
	}
	hasUsers, err := s.config.Store.Users().Any(ctx)
	if hasUsers || settings.OIDC != nil || settings.URL != "" {
		s.mustSignIn.Store(true)
	}
	return s.mustSignIn.Load(), err
}

// isCrossSite lets another site link to a page, as a chat message does, and do nothing else.
func isCrossSite(r *http.Request, publicURL string) bool {
	origin := r.Header.Get("Origin")
	if origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host && !strings.EqualFold(origin, strings.TrimSuffix(publicURL, "/")) {
		return true
	}
	if slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site")) {
		return false
	}
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Mode") != "navigate"
}

func hostOf(r *http.Request) string {
	if host, _, err := net.SplitHostPort(r.Host); err == nil {
		return host
	}
	return strings.Trim(r.Host, "[]")
}

// publicOrigin returns the scheme and the host at which people reach the dashboard.
func (s *Server) publicOrigin(settings *Settings) string {
	if settings.URL == "" {
		return s.origin
	}
	return strings.TrimSuffix(settings.URL, "/")
}

// authorize sets the request's person, and returns an error unless they have the role.
func (s *Server) authorize(r *request, role store.Role) (err error) {
	if role == anyone {
		return nil
	}
	r.person, err = s.identify(r)
	switch {
	case errors.Is(err, store.ErrNoUser):
		return errSignedOut
	case err != nil:
		return fmt.Errorf("finding who sent a request: %w", err)
	case !r.person.Role.Includes(role):
		return newProblem(http.StatusForbidden, "forbidden", "This needs the role %s, and yours is %s.", role, r.person.Role)
	}
	return nil
}

// identify fails with [store.ErrNoUser] if the request is nobody's.
func (s *Server) identify(r *request) (person, error) {
	if r.bySecret() {
		return person{s.config.Operator, store.Admin}, nil
	}
	users := s.config.Store.Users()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		user, err := users.Find(r.Context(), strings.TrimSpace(token))
		if err != nil {
			return person{}, err
		}
		return person{user.Name, user.Role}, nil
	}
	signIn, err := users.FindSignIn(r.Context(), s.readCookie(r, signInCookie))
	switch {
	case err != nil:
		return person{}, err
	case signIn.Claims != nil:
		return personOfClaims(signIn.Claims, r.OIDC)
	}
	return person{signIn.User.Name, signIn.User.Role}, nil
}
