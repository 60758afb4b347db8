package dashboard_test

import (
	"context"
	"errors"
	"html"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/cli"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/toolgatetest"
)

// asCommand is the variable that has this program act as toolgate.
const asCommand = "TOOLGATE_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Main())
	}
	testenv.ClearCredentials()
	m.Run()
}

const markup = `<script>document.title = "ran"</script><img src=x onerror="document.title = 'ran'">`

// A shop is an agent on a scripted model, with a dashboard that resumes its runs.
type shop struct {
	*testing.T
	url      string
	db       *store.Store
	settings atomic.Pointer[dashboard.Settings]
	model    *toolgatetest.Server
	agent    *toolgate.Agent
	refunds  atomic.Int32
	paid     atomic.Int64  // the sum of the refunds
	broken   atomic.Bool   // resuming fails
	rested   chan struct{} // is told when a resumed run is free
	windUp   sync.Mutex    // a resume takes it before it returns
}

func newShop(t *testing.T) *shop { return newShopAt(t, storetest.SQLite(t)) }

// eachShop runs a test on each kind of store.
func eachShop(t *testing.T, test func(*shop)) {
	storetest.Each(t, func(t *testing.T, location string) { test(newShopAt(t, location)) })
}

func newShopAt(t *testing.T, location string) *shop {
	type order struct {
		Order string `json:"order"`
		Card  string `json:"card,omitempty"`
	}
	type refund struct {
		Amount int    `json:"amount"`
		Memo   string `json:"memo,omitempty"`
		Card   string `json:"card,omitempty"`
	}
	s := &shop{T: t, db: storetest.Open(t, location), model: toolgatetest.New(t), rested: make(chan struct{}, 10)}
	var err error
	s.agent, err = toolgate.NewAgent(toolgate.Config{Model: s.model.Model(), Store: s.db, MaxTurns: 200, Tools: []toolgate.Tool{
		toolgate.Func("get_order", "An order.", func(_ context.Context, in order) (string, error) { return markup + in.Card, nil }, toolgate.ReadOnly()),
		toolgate.Func("refund", "Pays back.", func(_ context.Context, in refund) (string, error) {
			s.paid.Add(int64(in.Amount))
			s.refunds.Add(1)
			return "paid", nil
		},
			toolgate.NeedsApproval(), toolgate.Require("within-total", func(in refund, _ *toolgate.Call, _ *toolgate.History) error {
				if in.Amount > 100 {
					return errors.New("the order cost only 100")
				}
				return nil
			})),
	}})
	if err != nil {
		t.Fatal(err)
	}
	s.settings.Store(&dashboard.Settings{Policy: redact.NewPolicy(nil, []string{"card"})})
	s.url = serve(t, dashboard.Config{Store: s.db, Operator: "operator",
		Settings: func() (*dashboard.Settings, error) { return s.settings.Load(), nil },
		Resume: func(ctx context.Context, run, owner string) error {
			if s.broken.Load() {
				return errors.New("the config is broken")
			}
			_, err := s.agent.Run(ctx, "", toolgate.Resume(run), toolgate.Owner(owner))
			s.rested <- struct{}{}
			s.windUp.Lock()
			defer s.windUp.Unlock()
			return err
		}})
	return s
}

func (s *shop) run(id, prompt string, replies ...toolgatetest.Reply) {
	s.Helper()
	s.model.Add(replies...)
	if _, err := s.agent.Run(s.Context(), prompt, toolgate.RunID(id), toolgate.Owner("c-17")); err != nil {
		s.Fatal(err)
	}
}

func fixed(settings dashboard.Settings) func() (*dashboard.Settings, error) {
	return func() (*dashboard.Settings, error) { return &settings, nil }
}

func serve(t testing.TB, config dashboard.Config) (url string) {
	server, err := dashboard.Listen(t.Context(), "127.0.0.1:0", config)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- server.Serve(t.Context()) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return server.URL
}

func send(t testing.TB, req *http.Request) (status int, body string) {
	t.Helper()
	return sendWith(t, http.DefaultClient.Do, req)
}

func sendWith(t testing.TB, do func(*http.Request) (*http.Response, error), req *http.Request) (status int, body string) {
	t.Helper()
	res, err := do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	if err != nil {
		t.Fatal(err)
	}
	return res.StatusCode, string(data)
}

func get(t testing.TB, url string) string {
	t.Helper()
	req, _ := http.NewRequest("GET", url, nil)
	status, body := send(t, req)
	if status != http.StatusOK {
		t.Fatalf("GET %s: %d\n%s", url, status, body)
	}
	return body
}

func wantAll(t *testing.T, page string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(html.UnescapeString(page), text) {
			t.Fatalf("%q is missing from:\n%s", text, page)
		}
	}
}

func wantNone(t *testing.T, page string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(page, text) {
			t.Fatalf("%q is in:\n%s", text, page)
		}
	}
}

// must returns a function that gives the value, or fails a test with the error.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition never held")
		}
	}
}
