// Package rerun makes the tool calls of a recorded run again, through a gate with today's tools and
// no model. "toolgate runs test" writes tests that use it.
//
//	func TestRefund(t *testing.T) {
//		fixture := rerun.Load(t, "testdata/refund_rerun.json")
//		run := fixture.Run(t, rerun.Tools(t, "toolgate.yaml"))
//		run.Refused("refund", `{"amount":95}`, "total")
//		run.CalledOnce("refund", `{"amount":60}`)
//	}
//
// Such a test fails if a schema, a contract or an approval now gives another verdict, or if a read
// returns something else. Other tools answer from the recording unless [Fixture.RunWrites] is set. A
// change in the prompt or the model is never caught. [toolgatetest.Run] has the assertions.
package rerun
