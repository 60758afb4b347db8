package toolgatetest_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/sjson"

	"github.com/toolgate/toolgate/internal/testkit/testenv"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func eachRecording(t *testing.T, test func(*testing.T, []tt.Exchange)) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Data(t, "recorded"), "*.json"))
	if len(paths) == 0 {
		t.Fatal("no recordings")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			exchanges, err := tt.ReadRecording(path)
			if err != nil {
				t.Fatal(err)
			}
			test(t, exchanges)
		})
	}
}

func TestRecordedRequestsGetTheirRecordedResponses(t *testing.T) {
	eachRecording(t, func(t *testing.T, exchanges []tt.Exchange) {
		srv := tt.New(t)
		for _, e := range exchanges {
			if e.Status != 200 { // the server must find the fault for itself
				srv.ExpectRefusal("model")
				if got := post(t, srv, e.Path, string(e.Request)); got.status != e.Status {
					t.Errorf("status %d, want %d", got.status, e.Status)
				}
				continue
			}
			srv.AllowAnyModel().Add(tt.Replay(e))
			want := string(e.Response)
			if strings.HasPrefix(e.ContentType, "text/event-stream") {
				json.Unmarshal(e.Response, &want)
			}
			if got := post(t, srv, e.Path, string(e.Request)); got.body != want {
				t.Errorf("got %.300s\nwant %.300s", got.body, want)
			}
		}
	})
}

func TestRecordedMessagesAreTheSameInBothForms(t *testing.T) {
	eachRecording(t, func(t *testing.T, exchanges []tt.Exchange) {
		for _, e := range exchanges {
			if e.Status != 200 || e.Path != messages {
				continue
			}
			srv := tt.New(t, tt.Replay(e), tt.Replay(e))
			plain := post(t, srv, messages, hello)
			streamed, _ := sjson.Set(hello, "stream", true)
			stream, _ := json.Marshal(post(t, srv, messages, streamed).body)
			srv.Add(tt.Replay(tt.Exchange{Status: 200, Response: stream}))
			again := post(t, srv, messages, hello)

			var want, got any
			json.Unmarshal([]byte(plain.body), &want)
			json.Unmarshal([]byte(again.body), &got)
			if diff := cmp.Diff(want, got); diff != "" || plain.status != 200 {
				t.Errorf("status %d, difference:\n%s", plain.status, diff)
			}
		}
	})
}
