// Package webhook delivers a store's events as Standard Webhooks.
//
// The store queues an event in the transaction that causes it, for each receiver that has
// subscribed: see [store.Outbox]. It knows a receiver only by a digest of its URL. So a process
// needs no config to queue an event, and only one whose config has the URL can deliver it.
//
// A [Sender] polls the queue, makes each payload from the run's redacted records, and posts it
// until the receiver takes it. No run waits for any of that. It discards the events of other projects'
// runs, since it does not know what they mask, nor whom they would tell.
package webhook

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	"github.com/toolgate/toolgate/store"
)

// EventTypes are all that an endpoint can ask for.
var EventTypes = []store.EventType{store.ApprovalPending, store.ApprovalDecided, store.CallRefused, store.BudgetAlert, store.BudgetExceeded}

// An Endpoint is a receiver of events.
type Endpoint struct {
	URL    string // it may hold a token, as a chat service's does
	Key    []byte // signs the requests; see [ParseSecret]
	Events []store.EventType
	// Lister tells apart the projects that list one URL. Each needs a queue of its own, since its
	// sender discards the events of the others.
	Lister string
}

// SecretPrefix is how a secret is told from other text. It may be left out.
const SecretPrefix = "whsec_"

// ParseSecret returns the key that a secret encodes. Its error does not repeat the secret.
func ParseSecret(secret string) ([]byte, error) {
	const shortestKey = 16
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(secret), SecretPrefix))
	if err != nil || len(key) < shortestKey {
		return nil, fmt.Errorf("it must be %s and at least %d random bytes in base64; make one with: echo %[1]s$(openssl rand -base64 32)", SecretPrefix, shortestKey)
	}
	return key, nil
}

// CheckURL refuses an address that cannot be posted to. Its error does not repeat the address.
func CheckURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" {
		return errors.New("it must be an https:// or http:// address")
	}
	return nil
}

// host is the part of the URL that a log may show.
func (e *Endpoint) host() string {
	u, err := url.Parse(e.URL)
	if err != nil {
		return ""
	}
	return u.Host
}

func (e *Endpoint) subscriptions() (all []store.Subscription) {
	digest := sha256.Sum256([]byte(e.Lister + "\n" + e.URL))
	for _, eventType := range e.Events {
		all = append(all, store.Subscription{Receiver: fmt.Sprintf("%x", digest[:16]), Type: eventType})
	}
	return all
}

// Subscribe has every process that uses the store queue events for the endpoints. It needs no keys.
// When it renews a subscription it also sweeps, so that the queue is bounded although no sender ever runs.
func Subscribe(ctx context.Context, s *store.Store, endpoints []Endpoint) error {
	var all []store.Subscription
	for _, e := range endpoints {
		all = append(all, e.subscriptions()...)
	}
	renewed, err := s.Outbox().Subscribe(ctx, all)
	if err != nil || !renewed {
		return err
	}
	return sweep(ctx, s, slog.Default())
}

func sweep(ctx context.Context, s *store.Store, log *slog.Logger) error {
	undelivered, err := s.Outbox().Sweep(ctx)
	if undelivered > 0 {
		log.Warn("webhooks were dropped after three days: their receiver did not take them, or no serve, ui or worker sent them", "count", undelivered)
	}
	return err
}
