package filesystem_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/toolgatetest"
)

func TestAFileIsEditedOnlyAfterItWasRead(t *testing.T) {
	t.Setenv("PATH", filepath.Join(testenv.NodeModules(t), ".bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(".")))
	cfg, err := config.Load(filepath.Join(dir, "toolgate.yaml"))
	must(t, err)
	set, err := cfg.OpenTools(t.Context())
	must(t, err)
	defer set.Close()

	edit := toolgatetest.Call("edit_file", `{"path":"notes.txt","edits":[{"oldText":"recieve","newText":"receive"}]}`)
	api := toolgatetest.New(t, edit, toolgatetest.Call("read_text_file", `{"path":"notes.txt"}`), edit, toolgatetest.Text("Fixed."),
		edit, toolgatetest.Text("I must read it first."))
	agent, err := toolgate.NewAgent(toolgate.Config{Model: api.Model(), Tools: set.Tools})
	must(t, err)
	for range 2 { // what one run has read does not count for the next
		_, err = agent.Run(t.Context(), "Fix the spelling in notes.txt")
		must(t, err)
	}
	for request, want := range map[int]string{1: "Read notes.txt with", 2: "recieve", 3: "+Remember to receive", 5: "Read notes.txt with"} {
		if got := api.Requests()[request].Results()[0].Text; !strings.Contains(got, want) {
			t.Errorf("request %d showed %q, want %q", request, got, want)
		}
	}
	if notes, _ := os.ReadFile(filepath.Join(dir, "workspace", "notes.txt")); string(notes) != "Remember to receive the parcel.\n" {
		t.Errorf("the file holds %q", notes)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
