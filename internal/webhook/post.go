package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/toolgate/toolgate/internal/retry"
)

const requestTimeout = 15 * time.Second

// client follows no redirect, which would take the payload to an address that no config names.
var client = &http.Client{
	Timeout:       requestTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A failure says why a receiver did not take a request. It holds neither the URL nor what the receiver wrote.
type failure struct {
	error
	unavailable bool // other events would fare no better
	retryAfter  time.Duration
}

// post makes one attempt, signed with the present time.
func (e *Endpoint) post(ctx context.Context, id string, body []byte) *failure {
	request, err := e.signedRequest(ctx, id, body)
	if err != nil {
		return unreachable(err)
	}
	response, err := client.Do(request)
	if err != nil {
		return unreachable(err)
	}
	defer response.Body.Close()
	io.CopyN(io.Discard, response.Body, 4<<10) // so that the connection can be used again
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	return &failure{
		error:       fmt.Errorf("the receiver answered %d %s", status, http.StatusText(status)),
		unavailable: status == http.StatusTooManyRequests || status > http.StatusNotImplemented,
		retryAfter:  retry.After(response.Header),
	}
}

func unreachable(err error) *failure {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return &failure{error: err, unavailable: true}
}

func (e *Endpoint) signedRequest(ctx context.Context, id string, body []byte) (*http.Request, error) {
	signer, err := standardwebhooks.NewWebhookRaw(e.Key)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "toolgate")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, nil
}
