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

	"github.com/toolgate/toolgate/internal/redact"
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

// payloads makes the payloads of events that have already happened. It keeps the last run that it read.
type payloads struct {
	journal journal.Store
	config  *Config

	run, owner string
	records    []journal.Record
	policy     redact.Policy // with the values that the run's fields show to be sensitive
}

var errOtherProject = errors.New("the event is another project's")

func (p *payloads) encode(ctx context.Context, event store.Event) ([]byte, error) {
	if err := p.read(ctx, event); err != nil {
		return nil, err
	}
	if p.isOfOtherProject(event) {
		return nil, errOtherProject
	}
	if err := p.learnBriefing(ctx, event); err != nil {
		return nil, err
	}
	out := payload{Type: event.Type, Timestamp: event.Time.UTC(), Link: p.link(event), Data: data{Run: event.Run, Owner: event.Owner}}
	if event.Seq == 0 {
		p.addBudget(&out.Data, event)
	} else {
		p.addCall(&out.Data, event)
	}
	out.Text = out.chatText()
	return json.Marshal(out)
}

// isOfOtherProject is false for a cap that projects share, whichever of them reached it.
func (p *payloads) isOfOtherProject(event store.Event) bool {
	ofSharedCap := event.Seq == 0 && event.Budget.Period != spend.PerRun && !spend.IsOfValue(event.Budget.Budget)
	if ofSharedCap || len(p.records) == 0 || p.records[0].Start == nil {
		return false
	}
	return p.records[0].Start.Project.Excludes(journal.Project{ID: p.config.Project})
}

// read takes a run that is deleted or damaged to have no records. Its events go out with their ids alone.
func (p *payloads) read(ctx context.Context, event store.Event) error {
	if p.run == event.Run && p.owner == event.Owner && p.records != nil {
		return nil
	}
	records, err := p.journal.Read(ctx, event.Run, event.Owner, 0)
	if errors.Is(err, journal.ErrNotFound) || errors.Is(err, store.ErrDamaged) {
		records, err = nil, nil
	}
	if err != nil {
		return err
	}
	p.run, p.owner = event.Run, event.Owner
	p.records, p.policy = records, timeline.Learn(p.config.Policy, records...)
	return nil
}

func (p *payloads) learnBriefing(ctx context.Context, event store.Event) error {
	if event.Call == "" || len(p.records) == 0 {
		return nil
	}
	briefing, err := timeline.ReadBriefing(ctx, p.journal, event.Run, event.Call)
	if errors.Is(err, timeline.ErrDamagedBriefing) { // which must not hold up the queue
		return nil
	}
	p.policy = timeline.LearnBriefing(p.policy, briefing)
	return err
}

func (p *payloads) link(event store.Event) string {
	if p.config.Dashboard == "" {
		return ""
	}
	overview := strings.TrimSuffix(p.config.Dashboard, "/") + "/"
	if len(p.records) == 0 || event.Seq == 0 && event.Budget.Period != spend.PerRun {
		return overview
	}
	// A client chooses its run's id. Chat services read these characters as markup, even in a link.
	markup := strings.NewReplacer("~", "%7E", ".", "%2E", "__", "%5F%5F")
	return overview + "run?id=" + markup.Replace(url.QueryEscape(event.Run))
}

func (p *payloads) addBudget(d *data, event store.Event) {
	budget := event.Budget
	d.Budget, d.Period = timeline.BudgetName(p.policy, budget.Budget), budget.Period
	d.Reason = p.policy.Text(strings.ReplaceAll(event.Text, strconv.Quote(budget.Budget), strconv.Quote(d.Budget)))
	if budget.Cap != 0 || budget.Period != spend.PerRun { // else it may be a cap on the number of calls
		d.Cap, d.Spent = &budget.Cap, &budget.Spent
	}
}

func (p *payloads) addCall(d *data, event store.Event) {
	d.Call = event.Call
	// The time tells the record from one of a later run with the same id.
	at := slices.IndexFunc(p.records, func(r journal.Record) bool { return r.Seq == event.Seq && r.Time.Equal(event.Time) })
	for _, record := range slices.Backward(p.records[:at+1]) {
		switch {
		case record.Seq == event.Seq && record.Decision != nil:
			decision := timeline.RedactRecord(p.policy, record).Decision
			d.Approved, d.By, d.Reason = &decision.Approved, cut(decision.By, longestText), cut(decision.Reason, longestText)
		case record.Call != nil && record.Call.ID == event.Call && d.Tool == "":
			d.addVerdict(timeline.RedactRecord(p.policy, record).Call)
		case record.Start != nil:
			if values := timeline.RedactRecord(p.policy, record).Start.Context; len(values) > 0 {
				encoded, _ := json.Marshal(values) // they were decoded from JSON
				d.Context = ifSmall(encoded)
			}
			return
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
