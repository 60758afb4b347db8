package mcpserver

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/toolgate/toolgate"
)

// A Caller is who a token stands for.
type Caller struct {
	// Owner keeps this caller's runs and connections apart from those of others.
	Owner string
	// Options apply to the caller's runs, after [Config.Options]. A change in their context or
	// budgets applies from the caller's next call, even in a run that is under way.
	Options []toolgate.RunOption
}

// An Authenticator finds the caller for a bearer token, on every request. Any error refuses the
// request, and unless it is a [*RetryError] or [ErrForbidden] the client is told only that its token is wrong.
type Authenticator func(ctx context.Context, token string) (Caller, error)

// ErrForbidden, wrapped in an error of an [Authenticator], says that the token is known but may not be
// used here. The client is shown the error.
var ErrForbidden = errors.New("this token cannot be used here")

// A RetryError from an [Authenticator] says that the same token may work later. If it comes
// with a [Caller] that has an owner, that caller may still cancel calls and answer requests for approval.
type RetryError struct {
	Status int // of the answer, such as 429 or 503
	After  time.Duration
}

func (e *RetryError) Error() string {
	return fmt.Sprintf("%s: try again in %s", http.StatusText(e.Status), e.After)
}

// Token returns an Authenticator that accepts one token, as the owner "mcp".
func Token(token string) Authenticator {
	want := sha256.Sum256([]byte(token))
	return func(_ context.Context, given string) (Caller, error) {
		if got := sha256.Sum256([]byte(given)); subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			return Caller{}, errors.New("wrong token")
		}
		return Caller{Owner: "mcp"}, nil
	}
}
