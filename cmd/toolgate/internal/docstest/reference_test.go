package docstest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/cli"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

var update = flag.Bool("update", false, "rewrite the generated part of each reference page")

// generatedMark is followed, to the end of its page, by text that comes from the code.
const generatedMark = "<!-- The rest is generated from the code; see CONTRIBUTING.md. -->\n"

func TestGeneratedPagesAreCurrent(t *testing.T) {
	for path, generate := range map[string]func() string{"docs/cli.md": commandReference, "docs/config.md": keyReference} {
		file := filepath.Join(testenv.Root(), path)
		written, generated, found := strings.Cut(string(must(os.ReadFile(file))), generatedMark)
		switch {
		case !found:
			t.Errorf("%s lacks the line %s", path, generatedMark)
		case *update:
			write(t, filepath.Dir(file), filepath.Base(file), written+generatedMark+generate())
		case generated != generate():
			t.Errorf("%s is out of date; run this test with -update", path)
		}
	}
}

// commandReference lists every command and flag. A flag is described once, for the first command that has it.
func commandReference() string {
	cobraGlobals.Lock()
	defer cobraGlobals.Unlock()
	var page strings.Builder
	described := map[string]bool{}
	var add func(*cobra.Command)
	add = func(cmd *cobra.Command) {
		fmt.Fprintf(&page, "\n### `%s`\n\n%s.\n", strings.TrimPrefix(strings.TrimSuffix(cmd.UseLine(), " [flags]"), "toolgate "), cmd.Short)
		var list, repeated []string
		cmd.NonInheritedFlags().VisitAll(func(f *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(f)
			switch {
			case f.Hidden:
			case described[f.Name+usage]:
				repeated = append(repeated, "`--"+f.Name+"`")
			default:
				described[f.Name+usage] = true
				list = append(list, fmt.Sprintf("- `%s`: %s%s\n", strings.TrimSpace("--"+f.Name+" "+value), usage, defaultOf(f)))
			}
		})
		if len(repeated) > 0 {
			list = append(list, "- "+strings.Join(repeated, ", ")+": as above\n")
		}
		if len(list) > 0 {
			page.WriteString("\n" + strings.Join(list, ""))
		}
		for _, sub := range cmd.Commands() {
			add(sub)
		}
	}
	root := cli.Commands()
	for _, group := range root.Groups() {
		fmt.Fprintf(&page, "\n## %s\n", group.ID)
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				add(cmd)
			}
		}
	}
	return page.String()
}

func defaultOf(f *pflag.Flag) string {
	if slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
		return ""
	}
	return " (default " + f.DefValue + ")"
}

// keyReference lists the keys of toolgate.yaml, from the tags that editors show too. Each kind of
// section is described once, where it first occurs.
func keyReference() string {
	type section struct {
		path string
		kind reflect.Type
	}
	var page strings.Builder
	top := reflect.TypeFor[config.Config]()
	firstPath := map[reflect.Type]string{top: ""}
	for queue := []section{{"", top}}; len(queue) > 0; queue = queue[1:] {
		current := queue[0]
		if current.path == "" {
			page.WriteString("\n## Top-level keys\n\n")
		} else {
			fmt.Fprintf(&page, "\n## `%s`\n\n", current.path)
		}
		var repeated []string
		for _, field := range reflect.VisibleFields(current.kind) {
			key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			if key == "" || key == "-" {
				continue
			}
			entry := fmt.Sprintf("- `%s`: %s", key, field.Tag.Get("doc"))
			if kind := sectionType(field.Type); kind != nil {
				if path, seen := firstPath[kind]; !seen {
					firstPath[kind] = strings.TrimPrefix(current.path+"."+key, ".")
					queue = append(queue, section{firstPath[kind], kind})
				} else if !strings.HasSuffix("."+path, "."+key) {
					entry += " Its keys are those of `" + path + "`."
				}
			}
			if strings.Contains(page.String(), entry+"\n") {
				repeated = append(repeated, "`"+key+"`")
			} else {
				page.WriteString(entry + "\n")
			}
		}
		if len(repeated) > 0 {
			page.WriteString("- " + strings.Join(repeated, ", ") + ": as above.\n")
		}
	}
	return page.String()
}

// sectionType returns the struct with keys of its own that a field holds, or nil.
func sectionType(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	hasKey := func(field reflect.StructField) bool { return field.Tag.Get("doc") != "" }
	if t.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(t), hasKey) {
		return t
	}
	return nil
}

// errorCode finds a code in the gateway's source: where it is used, or where it is given a name.
var errorCode = regexp.MustCompile(`(?:refusal\([\w.]+,|\bcode[A-Z]\w* +=) "([a-z_]+)"`)

func TestEveryErrorCodeIsExplained(t *testing.T) {
	explained, found := readPage("docs/errors.md").spans, 0
	for _, path := range must(filepath.Glob(filepath.Join(testenv.Root(), "gateway", "*.go"))) {
		for _, match := range errorCode.FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
			if found++; !slices.Contains(explained, match[1]) {
				t.Errorf("docs/errors.md does not explain %s, of %s", match[1], filepath.Base(path))
			}
		}
	}
	if found == 0 {
		t.Error("no code was found in the source")
	}
}
