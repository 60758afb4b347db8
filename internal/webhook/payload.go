package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// Receivers limit the size of a request, and would refuse a larger one for ever.
const (
	largestObject = 8 << 10 // an input or a context, in bytes
	longestText   = 500     // in characters
	mostFaults    = 10
)

// A payload is the body of a request.
type payload struct {
	Type      store.EventType `json:"type"`
	Timestamp time.Time       `json:"timestamp"`
	Text      string          `json:"text"`
	Link      string          `json:"link,omitempty"`
	Data      data            `json:"data"`
}

type data struct {
	Run   string `json:"run,omitempty"`
	Owner string `json:"owner,omitempty"`

	Call     string          `json:"call,omitempty"`
	Tool     string          `json:"tool,omitempty"`
	Input    json.RawMessage `json:"input,omitempty"`
	Context  json.RawMessage `json:"context,omitempty"`
	Faults   []fault         `json:"faults,omitempty"`
	Approved *bool           `json:"approved,omitempty"`
	By       string          `json:"by,omitempty"`
	Reason   string          `json:"reason,omitempty"`

	Budget string       `json:"budget,omitempty"`
	Period spend.Period `json:"period,omitempty"`
	Cap    *spend.USD   `json:"cap_usd,omitempty"`
	Spent  *spend.USD   `json:"spent_usd,omitempty"`
}

type fault struct {
	Rule    string `json:"rule"`
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
}

// A builder makes the payload of an event that has already happened.
type builder struct {
	*run
	config *Config
}

var errOtherProject = errors.New("the event is another project's")

// encode gives the event of a run that is deleted or damaged its ids alone.
func (c *courier) encode(ctx context.Context, event store.Event) ([]byte, error) {
	r, err := c.runs.read(ctx, event.Run, event.Owner)
	if err != nil {
		return nil, err
	}
	b := builder{r, c.config}
	if b.isOfOtherProject(event) {
		return nil, errOtherProject
	}
	if err := b.learnBriefing(ctx, c.store.Journal(), event); err != nil {
		return nil, err
	}
	out := payload{Type: event.Type, Timestamp: event.Time.UTC(), Link: b.link(event), Data: data{Run: event.Run, Owner: event.Owner}}
	if event.Seq == 0 {
		b.addBudget(&out.Data, event)
	} else {
		b.addCall(&out.Data, event)
	}
	out.Text = out.chatText()
	return json.Marshal(out)
}

// isOfOtherProject is false for a cap that projects share, whichever of them reached it.
func (b builder) isOfOtherProject(event store.Event) bool {
	ofSharedCap := event.Seq == 0 && event.Budget.Period != spend.PerRun && !spend.IsOfValue(event.Budget.Budget)
	if ofSharedCap || len(b.starts) == 0 {
		return false
	}
	return b.starts[0].Start.Project.Excludes(journal.Project{ID: b.config.Project})
}

func (b builder) learnBriefing(ctx context.Context, runs journal.Store, event store.Event) error {
	if event.Call == "" || !b.exists() {
		return nil
	}
	briefing, err := timeline.ReadBriefing(ctx, runs, event.Run, event.Call)
	if errors.Is(err, timeline.ErrDamagedBriefing) { // which must not hold up the queue
		return nil
	}
	b.policy = timeline.LearnBriefing(b.policy, briefing)
	return err
}

func (b builder) link(event store.Event) string {
	if b.config.Dashboard == "" {
		return ""
	}
	overview := strings.TrimSuffix(b.config.Dashboard, "/") + "/"
	if !b.exists() || event.Seq == 0 && event.Budget.Period != spend.PerRun {
		return overview
	}
	// A client chooses its run's id. Chat services read these characters as markup, even in a link.
	markup := strings.NewReplacer("~", "%7E", ".", "%2E", "__", "%5F%5F")
	return overview + "run?id=" + markup.Replace(url.QueryEscape(event.Run))
}

func (b builder) addBudget(d *data, event store.Event) {
	budget := event.Budget
	d.Budget, d.Period = timeline.BudgetName(b.policy, budget.Budget), budget.Period
	d.Reason = b.policy.Text(strings.ReplaceAll(event.Text, strconv.Quote(budget.Budget), strconv.Quote(d.Budget)))
	if budget.Cap != 0 || budget.Period != spend.PerRun { // else it may be a cap on the number of calls
		d.Cap, d.Spent = &budget.Cap, &budget.Spent
	}
}

func (b builder) addCall(d *data, event store.Event) {
	d.Call = event.Call
	records := b.ofCall[event.Call]
	// The time tells the record from one of a later run with the same id.
	at := slices.IndexFunc(records, func(r journal.Record) bool { return r.Seq == event.Seq && r.Time.Equal(event.Time) })
	if at < 0 {
		return
	}
	if decision := timeline.RedactRecord(b.policy, records[at]).Decision; decision != nil {
		d.Approved, d.By, d.Reason = &decision.Approved, cut(decision.By, longestText), cut(decision.Reason, longestText)
	}
	for _, record := range slices.Backward(records[:at+1]) {
		if record.Call != nil {
			d.addVerdict(timeline.RedactRecord(b.policy, record).Call)
			break
		}
	}
	if start := b.startBefore(event.Seq); start != nil {
		if values := timeline.RedactRecord(b.policy, *start).Start.Context; len(values) > 0 {
			encoded, _ := json.Marshal(values) // they were decoded from JSON
			d.Context = ifSmall(encoded)
		}
	}
}

func (d *data) addVerdict(call *journal.Call) {
	d.Tool, d.Input = cut(call.Tool, longestText), ifSmall(call.Input)
	if d.Approved == nil {
		d.Reason = cut(call.Reason, longestText)
	}
	for _, f := range call.Faults[:min(len(call.Faults), mostFaults)] {
		d.Faults = append(d.Faults, fault{cut(f.Rule, longestText), cut(f.Path, longestText), cut(f.Message, longestText)})
	}
}

func ifSmall(value json.RawMessage) json.RawMessage {
	if len(value) > largestObject || !json.Valid(value) {
		return nil
	}
	return value
}

// cut shortens text that is masked already, so that it leaves no part of a secret.
func cut(text string, characters int) string {
	for i := range text {
		if characters--; characters < 0 {
			return text[:i] + "…"
		}
	}
	return text
}
