// Package httptool makes a tool of an HTTP endpoint.
//
//	tool, err := httptool.New(toolgate.Tool{Name: "get_order", Description: "Look up an order."},
//		httptool.Request{URL: "https://shop.example/orders/{order_id}"})
//
// Arguments are escaped for their place. They cannot change the host, climb the path or add a
// header, and a write reaches the server at most once.
//
// [Request] says where arguments go. Package guard adds retries, and package openapi makes these tools
// from a description.
//
// # Responses
//
//   - The body of a 2xx is the result: text, an image or a PDF. One over MaxResponse is withheld.
//   - After no connection, 425 or 429, nothing happened, so even a write may be retried, after any
//     Retry-After.
//   - After 408, a 5xx, a timeout or a dropped connection, a write's outcome is unknown.
//   - Any other 4xx is a failure that is not retried, and does not count towards a breaker.
//   - A read or an idempotent call follows a redirect only to the same scheme, host and port, and a 301
//     or 302 only for GET and HEAD. A write follows none: 303 is a success, 302 leaves the outcome
//     unknown, and the others fail.
//
// Go's HTTP client resends some requests when a reused connection drops, so each write opens a
// connection of its own. Errors never quote the URL, and the token of an Authorization header is masked
// in results.
package httptool
