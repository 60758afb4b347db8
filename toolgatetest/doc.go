// Package toolgatetest runs a scripted stand-in for Claude's Messages API on loopback, so that
// programs can be tested over real HTTP with no key and no cost.
//
//	srv := toolgatetest.New(t,
//		toolgatetest.Call("get_weather", `{"city":"Toronto"}`),
//		toolgatetest.Text("It will rain."))
//	model := srv.Model() // or anthropic.NewClient(srv.Options()...)
//
// The server refuses the requests that the real API is documented to refuse. A refusal that the
// test did not expect fails the test, and so does a request that the script has no reply for.
//
// Among them are a call with no result, blank text, an altered thinking block, a bad tool definition, a
// fifth cache marker, and a setting that the model does not take. These rules have not been checked
// against the live API, and the messages are worded differently. The server does not simulate the
// prompt cache or the context window, and it accepts fields and blocks that it does not know.
//
// # Where to go next
//
//   - A [Reply] can think, call several tools, or stall, break off or fail at any [Point] of its
//     stream.
//   - [NewFunc] computes each reply from its request, for many conversations at once.
//   - [Server.Requests] and [Server.Bill] say what the server saw, and [Server.Env] points a subprocess
//     at it.
//   - [Inspect] asserts which calls a run made.
//   - [Admits], [Refuses] and [Asks] test contracts with no server and no handler.
package toolgatetest
