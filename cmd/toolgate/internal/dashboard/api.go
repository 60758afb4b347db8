package dashboard

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/report"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
)

func (s *Server) endpoints() []endpoint {
	return []endpoint{
		{id: "getDescription", pattern: "GET /openapi.json", role: store.Viewer, summary: "Get this description.",
			operation: answers(s.describeAPI)},
		{id: "getMe", pattern: "GET /me", role: store.Viewer, summary: "Get the caller's name and role.",
			operation: answers(func(r *request) (person, error) { return r.person, nil })},

		{id: "listRuns", pattern: "GET /runs", role: store.Viewer, summary: "List runs, newest first.",
			query: append(slices.Clone(filterParameters), limitParameter), operation: answers(getRuns)},
		{id: "getRun", pattern: "GET /runs/{run}", role: store.Viewer, summary: "Get a run with its steps.",
			operation: answers(getRun)},
		{id: "resumeRun", pattern: "POST /runs/{run}/resume", role: store.Approver, summary: "Go on with an interrupted run, in the background.",
			status: http.StatusAccepted, operation: answers(s.postResume)},

		{id: "listApprovals", pattern: "GET /approvals", role: store.Viewer, summary: "List the calls that wait, oldest first.",
			query:     []parameter{{"state", "pending, the default, or approved for the calls that were approved and have not run."}, limitParameter},
			operation: answers(s.getApprovals)},
		{id: "decideCall", pattern: "POST /runs/{run}/calls/{call}/decision", role: store.Approver, summary: "Approve or deny a waiting call.",
			operation: accepts(s.postDecision)},

		{id: "getSpend", pattern: "GET /spend", role: store.Viewer, summary: "Total what has been spent, and show where each cap stands.",
			query: spendParameters, operation: answers(s.getSpend)},

		{id: "listKeys", pattern: "GET /keys", role: store.Admin, summary: "List the gateway's keys.",
			operation: answers(s.getKeys)},
		{id: "createKey", pattern: "POST /keys", role: store.Admin, summary: "Make a key. Its secret is in this answer alone.",
			status: http.StatusCreated, operation: accepts(s.createKey)},
		{id: "getKey", pattern: "GET /keys/{name}", role: store.Admin, summary: "Get a key.",
			operation: answers(func(r *request) (report.Key, error) {
				return report.FindKey(r.Context(), s.config.Store, r.PathValue("name"))
			})},
		{id: "updateKey", pattern: "PATCH /keys/{name}", role: store.Admin, summary: "Change the settings that are given. Null removes one.",
			operation: accepts(func(r *request, patch keyPatch) (report.Key, error) {
				return s.updateKey(r, r.PathValue("name"), patch)
			})},
		{id: "rotateKey", pattern: "POST /keys/{name}/rotate", role: store.Admin, summary: "Give a key a new secret. The old one works for the grace.",
			operation: accepts(func(r *request, in rotation) (report.Key, error) {
				return s.rotateKey(r, r.PathValue("name"), in.GraceSeconds)
			})},
		{id: "revokeKey", pattern: "DELETE /keys/{name}", role: store.Admin, summary: "End a key for good.",
			operation: answers(func(r *request) (report.Key, error) { return s.revokeKey(r, r.PathValue("name")) })},

		{id: "listUsers", pattern: "GET /users", role: store.Admin, summary: "List the users.",
			operation: answers(s.getUsers)},
		{id: "signOutUser", pattern: "POST /users/{name}/sign-out", role: store.Admin, summary: "Sign a user out of every browser.",
			operation: s.userOperation("sign-out")},
		{id: "revokeUser", pattern: "DELETE /users/{name}", role: store.Admin, summary: "End a user's token and sign-ins, and let them in no more.",
			operation: s.userOperation("revoke")},
		{id: "listChanges", pattern: "GET /changes", role: store.Admin, summary: "List who changed which key or user, newest first.",
			query: []parameter{cursorParameter}, operation: answers(s.listChanges)},
	}
}

// A listedRun is a summary with the status that the pages show.
type listedRun struct {
	journal.Summary
	Status string `json:"status"`
}

type listedRuns struct {
	Runs       []listedRun `json:"runs"`
	NextCursor string      `json:"next_cursor,omitempty"`
}

func getRuns(r *request) (list listedRuns, _ error) {
	filter, err := filterOf(r.URL.Query())
	if err != nil {
		return list, err
	}
	limit, err := limitOf(r)
	if err != nil {
		return list, err
	}
	runs, next, err := listRuns(r, filter, limit)
	list = listedRuns{make([]listedRun, len(runs)), next}
	for i, run := range runs {
		list.Runs[i] = listedRun{run, timeline.Status(run)}
	}
	return list, err
}

type wholeRun struct {
	*timeline.Run
	Status string `json:"status"`
}

func getRun(r *request) (wholeRun, error) {
	run, err := r.readRun(r.PathValue("run"))
	if err != nil {
		return wholeRun{}, err
	}
	run.Steps = append([]*timeline.Step{}, run.Steps...)
	return wholeRun{run, timeline.Status(run.Summary)}, nil
}

func (s *Server) postResume(r *request) (listedRun, error) {
	run, err := s.resume(r, r.PathValue("run"))
	return listedRun{run, "running"}, err
}

// An approval is a card as the API gives it.
type approval struct {
	Run      string            `json:"run"`
	Call     string            `json:"call"`
	Request  string            `json:"request" jsonschema_description:"Names this request for approval. A call that must wait again gets another."`
	Owner    string            `json:"owner,omitempty"`
	Via      string            `json:"via,omitempty"`
	Context  journal.Context   `json:"context,omitempty"`
	Asked    time.Time         `json:"asked"`
	Tool     string            `json:"tool"`
	Input    json.RawMessage   `json:"input"`
	Masked   bool              `json:"masked" jsonschema_description:"Whether input has masked values, and so is not all that would run."`
	Reason   string            `json:"reason"`
	Rules    []journal.Fault   `json:"rules,omitempty"`
	Briefing *journal.Briefing `json:"briefing,omitempty"`
	Status   string            `json:"status" jsonschema_description:"pending, decided, running, delivered, asked again, or how the call ended."`
	Decision *journal.Decision `json:"decision,omitempty"`
	Decided  time.Time         `json:"decided,omitzero"`
}

func (c *card) approval() *approval {
	return &approval{Run: c.Run.Run, Call: c.Call.ID, Request: c.Verdict, Owner: c.Run.Owner, Via: c.Run.Via, Context: c.Context,
		Asked: c.Asked, Tool: c.Call.Tool, Input: c.Input, Masked: c.Masked, Reason: c.Call.Reason, Rules: c.Call.Faults,
		Briefing: c.Briefing, Status: c.Status, Decision: c.Decision, Decided: c.Decided}
}

type approvalList struct {
	Approvals []*approval `json:"approvals"`
	More      bool        `json:"more"`
}

func (s *Server) getApprovals(r *request) (list approvalList, _ error) {
	limit, err := limitOf(r)
	if err != nil {
		return list, err
	}
	var cards []*card
	switch r.URL.Query().Get("state") {
	case "", "pending":
		cards, list.More, err = s.waitingCards(r, limit)
	case "approved":
		cards, list.More, err = s.approvedCards(r, limit)
	default:
		return list, badRequest("state must be pending or approved.")
	}
	list.Approvals = make([]*approval, len(cards))
	for i, c := range cards {
		list.Approvals[i] = c.approval()
	}
	return list, err
}

type decision struct {
	Approved *bool  `json:"approved"`
	Reason   string `json:"reason,omitempty" jsonschema_description:"The model is told the reason for a denial."`
	Request  string `json:"request,omitempty" jsonschema_description:"From the list of approvals. With it, the decision applies only to the request that was read."`
}

func (s *Server) postDecision(r *request, in decision) (*approval, error) {
	if in.Approved == nil {
		return nil, badRequest("approved must be true or false.")
	}
	id, call := r.PathValue("run"), r.PathValue("call")
	run, err := r.readRun(id)
	if err != nil {
		return nil, err
	}
	cards := slices.DeleteFunc(cardsOf(run), func(c *card) bool { return c.Call.ID != call || in.Request != "" && c.Verdict != in.Request })
	if len(cards) == 0 {
		return nil, newProblem(http.StatusNotFound, "not_found", "The run has made no such request for approval.")
	}
	chosen := cards[len(cards)-1]
	if i := slices.IndexFunc(cards, (*card).Waiting); i >= 0 {
		chosen = cards[i]
	}
	refusal := s.decide(r, id, chosen.Verdict, *in.Approved, in.Reason)
	if refusal != nil && !errors.Is(refusal, journal.ErrNotPending) {
		return nil, refusal
	}
	c, err := s.readCard(r, id, chosen.Verdict)
	if err != nil {
		return nil, err
	}
	if refusal != nil {
		late := newProblem(http.StatusConflict, "not_pending", "Nothing was decided: the call was no longer waiting.")
		late.Approval = c.approval()
		return nil, late
	}
	return c.approval(), nil
}

type keyList struct {
	Keys []report.Key `json:"keys"`
}

func (s *Server) getKeys(r *request) (keyList, error) {
	keys, err := report.Keys(r.Context(), s.config.Store)
	return keyList{keys}, err
}

type rotation struct {
	GraceSeconds int64 `json:"grace_seconds,omitempty"`
}

type userList struct {
	Users []*store.User `json:"users"`
}

func (s *Server) getUsers(r *request) (userList, error) {
	users, err := s.config.Store.Users().List(r.Context())
	return userList{users}, err
}

// userOperation answers with the user, as the action has left them.
func (s *Server) userOperation(action string) operation {
	return answers(func(r *request) (*store.User, error) {
		name := r.PathValue("name")
		if err := s.actOnUser(r, action, name); err != nil {
			return nil, err
		}
		list, err := s.getUsers(r)
		if i := slices.IndexFunc(list.Users, func(user *store.User) bool { return user.Name == name }); i >= 0 {
			return list.Users[i], nil
		}
		return nil, cmp.Or(err, store.ErrNoUser)
	})
}
