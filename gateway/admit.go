package gateway

import (
	"context"
	"net/http"
)

// With PostgreSQL, a request for the model is first read under its key as this instance last saw it, so
// that one round trip both checks the key and finds the run. Nothing is spent, recorded or answered until
// the key is confirmed. If it has changed, the request is admitted and read again.

// An assumedKey is what an exchange needs in order to confirm its key, or to start again.
type assumedKey struct {
	confirm  func() (bool, error)
	settings *settings // before the key's policy was chosen
}

// admit sets the exchange's key, and the settings of the key's policy.
func (x *exchange) admit() (failed *failure) {
	x.key, x.keySecret, failed = x.gateway.admit(x.conn.request)
	if failed == nil {
		x.settings, failed = x.settings.forKey(x.key)
	}
	return failed
}

// assumeKey is [exchange.admit] for a request that [exchange.readUnderKey] will read. It reports whether
// there was a key to assume.
func (x *exchange) assumeKey(ctx context.Context) bool {
	path, secrets := x.conn.request.URL.Path, secretsOf(x.conn.request)
	isForModel := path == messagesPath || path == countPath || path == completionsPath || path == responsesPath
	if !isForModel || x.conn.request.Method != http.MethodPost || x.settings.NoModel || len(secrets) == 0 {
		return false
	}
	key, confirm := x.gateway.keys.Assume(ctx, secrets[0])
	if key == nil {
		return false
	}
	settings, failed := x.settings.forKey(key)
	if failed != nil {
		return false
	}
	x.assumed = &assumedKey{confirm, x.settings}
	x.key, x.keySecret, x.settings = key, secrets[0], settings
	return true
}

// readUnderKey calls read with the request's body. What read has done stands only if the key was right.
func (x *exchange) readUnderKey(read func(body []byte) *failure) *failure {
	body, unread := x.readBody()
	failed := unread
	if unread == nil {
		failed = read(body)
	}
	if x.assumed == nil {
		return failed
	}
	isSame, err := x.assumed.confirm()
	if err != nil {
		return unavailable(err)
	}
	if isSame {
		return failed
	}
	x.countBody(0) // which is counted under the key's name
	x.settings, x.conn.format = x.assumed.settings, formatOf(x.conn.request)
	if failed := x.admit(); failed != nil {
		return failed
	}
	if unread != nil {
		return unread
	}
	if failed := x.countBody(cap(body)); failed != nil {
		return failed
	}
	return read(body)
}
