package wire

import (
	"cmp"
	"io"
	"net/http"
	"strings"

	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// ParseError reads a response that refused a request, in Claude's form or OpenAI's. A body in
// neither, such as a proxy's page, becomes the message.
func ParseError(status int, header http.Header, body []byte) *llm.Error {
	object, _ := rawjson.ParseObject(body)
	e := readError(object)
	e.Status, e.Unbilled = status, true
	e.Message = cmp.Or(e.Message, strings.Join(strings.Fields(string(body)), " "), http.StatusText(status))
	e.RequestID = cmp.Or(e.RequestID, requestID(header))
	e.RetryAfter = retry.After(header)
	switch status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		e.Retryable = true
	default:
		e.Retryable = status >= 500
	}
	if verdict := header.Get("X-Should-Retry"); verdict == "true" || verdict == "false" {
		e.Retryable = verdict == "true"
	}
	if status/100 == 3 {
		e.Advice = "redirects are not followed, to keep the key safe: set the base URL to the final address"
	}
	return checkSpendCap(e)
}

// StreamError reads an error that came under status 200, by when the reply may have cost money.
func StreamError(object rawjson.Value) *llm.Error {
	e := readError(object)
	e.Message = cmp.Or(e.Message, "the reply failed with no reason given")
	switch e.Type {
	case "overloaded_error", "api_error", "timeout_error", "rate_limit_error", "server_error":
		e.Retryable = true
	default: // some OpenAI-compatible servers give an HTTP status as the code
		e.Retryable = e.Code == "rate_limit_exceeded" || e.Code == "429" || len(e.Code) == 3 && e.Code[0] == '5'
	}
	return checkSpendCap(e)
}

func readError(object rawjson.Value) *llm.Error {
	inner := object.Get("error")
	e := &llm.Error{
		Type:      inner.Get("type").Text(),
		Code:      cmp.Or(inner.Get("details").Get("error_code").Text(), inner.Get("code").Text()),
		Message:   cmp.Or(inner.Get("message").Text(), inner.Text(), object.Get("message").Text()),
		RequestID: object.Get("request_id").Text(),
	}
	if _, numeric := inner.Get("code").Count(); numeric {
		e.Code = string(inner.Get("code"))
	}
	return e
}

// checkSpendCap marks the rate-limit errors that waiting does not cure.
func checkSpendCap(e *llm.Error) *llm.Error {
	limited := e.Status == http.StatusTooManyRequests || e.Type == "rate_limit_error"
	if strings.HasSuffix(e.Code, "spend_limit_reached") || e.Code == "insufficient_quota" || e.Type == "insufficient_quota" ||
		limited && e.RetryAfter == 0 && strings.Contains(strings.ToLower(e.Message), "spend limit") {
		e.Retryable, e.Advice = false, "the account has reached its spend limit: raise it with the provider, or wait until it resets"
	}
	return e
}

func requestID(header http.Header) string {
	return cmp.Or(header.Get("Request-Id"), header.Get("X-Request-Id"))
}

var errorTypes = map[int]string{
	http.StatusUnauthorized: "authentication_error", http.StatusPaymentRequired: "billing_error",
	http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error", http.StatusRequestTimeout: "timeout_error",
	http.StatusRequestEntityTooLarge: "request_too_large", http.StatusTooManyRequests: "rate_limit_error",
}

// ErrorType returns the type that the API gives an error of this status.
func ErrorType(status int) string {
	if status >= 500 {
		return "api_error"
	}
	return cmp.Or(errorTypes[status], "invalid_request_error")
}

// IsMoreHopeful reports whether a retry would come sooner after one failure than after another, which
// may be nil. When every upstream fails, the most hopeful failure is the one to report.
func IsMoreHopeful(e, than *llm.Error) bool {
	return than == nil || e.Retryable && (!than.Retryable || e.RetryAfter < than.RetryAfter)
}

// Invalid returns the error for a request that we refuse to send.
func Invalid(cause error) *llm.Error {
	return &llm.Error{Message: cause.Error(), Unbilled: true, Err: cause}
}

// Malformed returns the error for a reply that breaks the API's format.
func Malformed(cause error) *llm.Error {
	return &llm.Error{Message: "the reply cannot be read: " + cause.Error(), Retryable: true, Err: cause}
}

// EndedEarly returns the error for a stream that closes before its reply is whole.
func EndedEarly() *llm.Error {
	return &llm.Error{Message: "the stream ended before the reply was complete", Retryable: true, Err: io.ErrUnexpectedEOF}
}

// ReplyTooLarge returns the error for a reply over [MaxReplyBytes].
func ReplyTooLarge() *llm.Error {
	return &llm.Error{Message: "the reply is over the limit of 64 MiB"}
}
