package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// statusHungUp is what logs and metrics show for a client that left.
const statusHungUp = 499

// The codes of the failures that the gateway itself acts on.
const (
	codeBudget = "budget_exceeded"
	codeStore  = "store_unavailable"
)

// A failure is what a client is told in place of an answer.
type failure struct {
	llm.Error
	verbatim []byte            // the API's own error, fit to pass on
	private  error             // for the log alone
	fromAPI  bool              // the message is the API's own
	members  map[string]string // further members of the error
}

// refusal returns a failure that clients are told not to retry.
func refusal(status int, code, format string, args ...any) *failure {
	return &failure{Error: llm.Error{Status: status, Type: wire.ErrorType(status), Code: code, Message: fmt.Sprintf(format, args...)}}
}

func tooMany(wait time.Duration, format string, args ...any) *failure {
	f := refusal(http.StatusTooManyRequests, "rate_limit_exceeded", format, args...)
	f.Retryable, f.RetryAfter = true, wait
	return f
}

func invalid(err error) *failure { return refusal(http.StatusBadRequest, "", "%v", err) }

// unavailable keeps the store's error from the client, since it names a host or a file.
func unavailable(err error) *failure {
	f := refusal(http.StatusServiceUnavailable, codeStore, "the gateway cannot reach its store; try again")
	f.Retryable, f.private = true, err
	return f
}

// meterFailure says why a hold was not given.
func meterFailure(err error) *failure {
	if e, ok := errors.AsType[*llm.Error](err); ok {
		return upstreamFailure(e)
	}
	switch {
	case errors.Is(err, spend.ErrBudget):
		return refusal(http.StatusPaymentRequired, codeBudget, "%v", err)
	case errors.Is(err, spend.ErrUnbounded):
		return refusal(http.StatusBadRequest, "cost_unbounded", "%v", err)
	case errors.Is(err, context.Canceled):
		return refusal(statusHungUp, "", "the request was cancelled")
	}
	return unavailable(err)
}

// upstreamFailure takes an error from which [wire.Attempt.Fail] has removed the key.
func upstreamFailure(e *llm.Error) *failure {
	switch {
	case e.Status == http.StatusUnauthorized: // its words may quote part of the key, and the client's own is not at fault
		f := refusal(http.StatusBadGateway, "upstream_key_refused", "the API refused the gateway's own key; tell whoever runs the gateway")
		if e.Code == upstream.CodeCloudCredentials { // only its words tell a wrong key from a missing permission
			f.private = e
		}
		return f
	case e.Status == 0 && e.Type == "" && e.Err != nil, e.Status/100 == 3: // its words may name a private address
		f := refusal(http.StatusBadGateway, "upstream_failed", "the gateway got no usable answer from the API")
		f.Retryable, f.private = e.Retryable, e
		return f
	}
	return &failure{Error: *e, fromAPI: e.Type != ""}
}

// passedOn is upstreamFailure with the API's own body, if there is one and the error is the client's to see.
func passedOn(e *llm.Error, body []byte) *failure {
	f := upstreamFailure(e)
	if f.Status == e.Status {
		f.verbatim = body
	}
	return f
}
