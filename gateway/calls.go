package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/calls"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// The calls API serves a program that has its own model. This file is its wire format; see package calls.

const (
	callsPath   = "/v1/calls"
	resultsPath = "/v1/calls/results"
	viaCallsAPI = "calls API"
)

type callBody struct {
	Run         string           `json:"run"`
	ID          string           `json:"id"`
	Tool        string           `json:"tool"`
	Input       json.RawMessage  `json:"input"`
	Schema      json.RawMessage  `json:"schema"`
	Context     toolgate.Context `json:"context"`
	UserMessage userMessages     `json:"user_message"`
}

// userMessages is one text, or a list of them.
type userMessages []string

func (m *userMessages) UnmarshalJSON(data []byte) error {
	if rawjson.Value(data).IsString() {
		*m = userMessages{rawjson.Value(data).Text()}
		return nil
	}
	if json.Unmarshal(data, (*[]string)(m)) != nil {
		return errors.New("user_message must be text, or a list of texts")
	}
	return nil
}

type resultBody struct {
	Run    string          `json:"run"`
	ID     string          `json:"id"`
	Status journal.Status  `json:"status"`
	Output json.RawMessage `json:"output"`
}

func (x *exchange) serveCall(ctx context.Context) *failure {
	var body callBody
	if failed := x.decodeBody(&body); failed != nil {
		return failed
	}
	if err := errors.Join(calls.CheckName("id", body.ID), calls.CheckName("tool", body.Tool)); err != nil {
		return invalid(err)
	}
	if body.Input == nil {
		return invalid(errors.New("input is missing; for a tool that takes none, send {}"))
	}
	run, failed := x.openCalls(viaCallsAPI, body.Run, body.Context)
	if failed != nil {
		return failed
	}
	call := calls.Call{ToolUse: llm.ToolUse{ID: body.ID, Name: body.Tool, Input: body.Input}, UserMessages: body.UserMessage}
	if !rawjson.Value(body.Schema).IsNull() {
		call.Schema = body.Schema
	}
	return x.sendAnswer(run.Ask(ctx, call))
}

func (x *exchange) serveResult(ctx context.Context) *failure {
	var body resultBody
	if failed := x.decodeBody(&body); failed != nil {
		return failed
	}
	if !slices.Contains(calls.Statuses, body.Status) {
		return invalid(fmt.Errorf("status is %.40q, and must be ok, failed, unknown or not_run", body.Status))
	}
	run, failed := x.openCalls(viaCallsAPI, body.Run, nil)
	if failed != nil {
		return failed
	}
	run.StatesUnknown = true
	output := llm.ToolResult{ID: body.ID, Text: string(body.Output)}
	if value := rawjson.Value(body.Output); value.IsString() {
		output.Text = value.Text()
	}
	return x.sendAnswer(run.Report(ctx, body.Status, output))
}

// decodeBody refuses unknown members, since a misspelt "schema" would otherwise be no schema.
func (x *exchange) decodeBody(into any) *failure {
	body, failed := x.readBody()
	if failed != nil {
		return failed
	}
	if !utf8.Valid(body) {
		return invalid(errors.New("the body is not UTF-8 text"))
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
		return invalid(fmt.Errorf("%s cannot be a JSON %s", mistyped.Field, mistyped.Value))
	}
	if _, end := decoder.Token(); err == nil && end != io.EOF {
		err = errors.New("more follows the object")
	}
	if err != nil {
		return invalid(fmt.Errorf("the body must be one JSON object with this path's members: %w", err))
	}
	return nil
}

// openCalls returns the key's run of that name. Given is the context that the body sets.
func (x *exchange) openCalls(via, name string, given toolgate.Context) (*calls.Run, *failure) {
	if err := journal.CheckName(name, maxRunName); err != nil {
		return nil, refusal(http.StatusBadRequest, "invalid_run", "run: %v", err)
	}
	own, failed := x.settings.headerContext(x.conn.request.Header)
	if failed != nil {
		return nil, failed
	}
	maps.Copy(own, given)
	values, failed := x.settings.contextWith(x.key, own)
	if failed != nil {
		return nil, failed
	}
	id := x.key.Name + ":" + name
	budgets, err := x.settings.budgetsFor(x.key, id)
	if err != nil {
		return nil, refusal(http.StatusForbidden, "invalid_budget", "%v", err)
	}
	x.settings.readBalancesAhead(values)
	run := x.settings.callsRun(x.gateway.runs.Open(x.key.Name, id), budgets)
	run.Via, run.Context, run.Secret, run.Log, run.Scope.OnAlert = via, values, x.keySecret, x.gateway.log, x.gateway.logAlert
	for _, field := range x.key.HeaderContext {
		if _, isGiven := own[field]; !isGiven {
			run.Carried = append(run.Carried, field)
		}
	}
	return run, nil
}

func (s *settings) callsRun(run *external.Run, budgets []spend.Budget) *calls.Run {
	return &calls.Run{
		Journal: run, Policy: s.policy, Store: s.Store, Context: s.Policy.Context,
		Meter: s.meter, Scope: spend.Scope{Run: run.ID, Owner: run.Owner, Budgets: budgets},
		Observe: s.Policy.Observe, RecordFull: s.RecordFull, Retention: s.Retention, Observer: s.Observer,
	}
}

func (x *exchange) sendAnswer(answer calls.Answer, err error) *failure {
	if err != nil {
		return callsFailure(err)
	}
	x.countAnswer(answer)
	if answer.Faults == nil {
		answer.Faults = []journal.Fault{}
	}
	x.conn.send(http.StatusOK, encodeJSON(answer))
	return nil
}

func callsFailure(err error) *failure {
	switch {
	case errors.Is(err, calls.ErrIDInUse):
		return refusal(http.StatusConflict, "id_in_use", "%v", err)
	case errors.Is(err, calls.ErrNoCall):
		return refusal(http.StatusNotFound, "unknown_call", "%v", err)
	case errors.Is(err, calls.ErrNotAdmitted):
		return refusal(http.StatusConflict, "not_admitted", "%v", err)
	case errors.Is(err, journal.ErrExists):
		return refusal(http.StatusBadRequest, "invalid_run", "%v", err)
	}
	return unavailable(err)
}

// countAnswer counts and logs the verdicts that a request has recorded.
func (x *exchange) countAnswer(answer calls.Answer) {
	for _, record := range answer.Records {
		switch call, result := record.Call, record.Result; {
		case result != nil && result.Status == journal.StatusInvalid:
			x.logFaults("result", answer.Run, result.Tool, result.Faults)
		case call == nil:
		case call.Ruling() == journal.Refused:
			x.logFaults("call", answer.Run, call.Tool, call.Faults)
		case call.Verdict == journal.Pending:
			x.gateway.log.Warn("a call is waiting for approval", "key", x.key.Name, "run", answer.Run, "call", call.ID, "tool", call.Tool)
		}
		if record.Call != nil {
			x.countCall(string(record.Call.Ruling()))
		}
	}
}
