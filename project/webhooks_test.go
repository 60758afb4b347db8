package project_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/project"
)

func TestWebhooksNeedAStore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "toolgate.yaml")
	if err := os.WriteFile(path, []byte(`webhooks: [{url: "http://127.0.0.1:9/", secret: "${NOT_SET}"}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := project.Open(t.Context(), path, project.Options{}); err == nil || !strings.Contains(err.Error(), "need a Store") {
		t.Errorf("with no store, the error is %v", err)
	}
	p, err := project.Open(t.Context(), path, project.Options{Store: storetest.Open(t, storetest.SQLite(t))})
	if err != nil {
		t.Fatal(err)
	}
	p.Close()
}
