//go:build unix

package cli_test

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolgate/toolgate/toolgatetest"
)

// post STATUS URL KEY FILE sends a file, asserts the status, and puts the answer on stdout.
func post(ts *testscript.TestScript, _ bool, args []string) {
	req, err := http.NewRequest(http.MethodPost, args[1], strings.NewReader(ts.ReadFile(args[3])))
	ts.Check(err)
	req.Header = http.Header{"Authorization": {"Bearer " + args[2]}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	res, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	ts.Check(err)
	defer res.Body.Close()
	if io.Copy(ts.Stdout(), res.Body); res.StatusCode != number(ts, args[0]) {
		ts.Fatalf("the status is %d", res.StatusCode)
	}
}

// postAndStop is post, with a SIGTERM for the job once the request has reached the model.
func postAndStop(ts *testscript.TestScript, neg bool, args []string) {
	process := ts.Value(jobKey{}).(*job).Process
	serverOf(ts).Respond(func(*toolgatetest.Request) toolgatetest.Reply {
		process.Signal(syscall.SIGTERM)
		return toolgatetest.Text("In time.").Pace(300 * time.Millisecond)
	})
	post(ts, neg, args)
}

// hangUp sends the job a SIGHUP.
func hangUp(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Check(ts.Value(jobKey{}).(*job).Process.Signal(syscall.SIGHUP))
}
