package batch_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/batch"
)

func ids(t testing.TB, text string) []string {
	t.Helper()
	lines, err := batch.Read(strings.NewReader(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	var all []string
	for _, item := range load(t, toolgate.NewMemoryStore(), lines).Items {
		all = append(all, item.Stop.Run)
	}
	return all
}

const clean = "id,prompt,customer\n1,\"Refund Zoë,\nplease\",c-17\n2,Say hi,\n"

func TestTheSameLinesHaveTheSameIDsHoweverTheyAreSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	// The ids are written out, since other ids would run users' batches again.
	want := []string{"b-384efc3e2fd3e6cbc4428d9001d36b86b273ff34", "b-d13cf89fc4d922cb42938d9001d3d4735e3a265e"}
	for name, text := range map[string]string{
		"clean":       clean,
		"BOM":         "\ufeff" + clean,
		"UTF-16":      utf16,
		"CR":          strings.ReplaceAll(clean, "\n", "\r"),
		"semicolons":  "sep=;\nid;prompt;customer\n1;\"Refund Zoë,\nplease\";c-17\n;;\n2;Say hi;",
		"tabs":        "\n\nCustomer\tID\tPrompt\t\nc-17\t1\t\"Refund Zoë,\nplease\"\t\n\t2\tSay hi\n",
		"spaces":      "id, prompt , customer\n1, \"Refund Zoë,\nplease\", c-17 \n \n2, Say hi,,\n",
		"JSON":        `{"id":1,"prompt":"Refund Zo\u00eb,\nplease","customer":"c\u002d17"}` + "\r\n\r\n" + `{"prompt":"Say hi","id":"2","customer":null}`,
		"JSON nested": `{"id":1,"prompt":"Refund Zoë,\nplease","context":{"customer":"c-17"}}` + "\n" + `{"id":2,"prompt":"Say hi"}`,
	} {
		if got := ids(t, text); !slices.Equal(got, want) {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestLinesThatDifferHaveDifferentIDs(t *testing.T) {
	all := ids(t, `{"prompt":"a"}
{"prompt":"a"}
{"prompt":"A"}
{"prompt":"a","id":"1"}
{"prompt":"a","n":9007199254740993}
{"prompt":"a","n":9007199254740992}
{"prompt":"a","n":"9007199254740992"}
{"prompt":"a","n1":2}
{"prompt":"a","n":12}`)
	for i, id := range all[2:] {
		if strings.Count(id, "-") != 1 {
			t.Errorf("line %d was taken for a repeat: %s", i+3, id)
		}
	}
	if all[1] != all[0]+"-2" {
		t.Errorf("the same line twice has the ids %q", all[:2])
	}
}

func TestWhatCannotBeReadForCertainIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "no prompts",
		"prompt\n":                             "no prompts",
		"Say hi\nSay bye\n":                    `column named "prompt"`,
		"June tickets\nprompt\nhi\n":           `"June tickets"`,
		"prompt\nHello, world\n":               `line 2: cell 2, "world", is under no heading`,
		"prompt,a,b\nhi,1\n":                   "line 2: it has fewer cells",
		"prompt,a\nhi,1\nprompt,a\n":           "line 3: it repeats the header",
		"prompt,a\nhi,1\nprompt\n":             "line 3: it has fewer cells",
		"prompt,a,a\nhi,1,2\n":                 `"a" is given twice`,
		"prompt\n\"open\nnext\n":               "line 2",
		"id,prompt\n1,a\n1,b\n":                `line 3 has the id "1", and so does line 2`,
		"id,prompt\n1,\n":                      `line 2 has no "prompt"`,
		"prompt\nZo\xeb\n":                     "not UTF-8",
		"p\x00r\x00":                           "not UTF-8",
		"prompt\nhi\x00\n":                     "NUL bytes",
		"prompt;limit\nhi;1.200\n":             "line 2: limit is 1.200",
		"PK\x03\x04":                           "workbook",
		`[{"prompt":"a"}]`:                     "line 1 is not a JSON object",
		"{\n\"prompt\": \"a\"\n}":              "line 1: it is not a whole JSON object",
		`{"prompt":"a","prompt":"b"}`:          "duplicate",
		`{"prompt":7}`:                         "must be a string",
		"{\"prompt\":\"a\"}\n{\"promt\":\"\"}": `line 2 has no "prompt"`,
	} {
		if _, err := batch.Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestCellsSurviveAnySeparator(t *testing.T) {
	cell := rapid.StringMatching(`[a"{é]([ab ,;|"\n\t]{0,8}[b,;"])?`)
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 2), 1, 5).Draw(t, "rows")
		var file bytes.Buffer
		w := csv.NewWriter(&file)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf")
		w.WriteAll(append([][]string{{"note", "prompt"}}, rows...))
		lines, err := batch.Read(&file)
		if err != nil || len(lines) != len(rows) {
			t.Fatalf("%d lines, %v", len(lines), err)
		}
		for i, line := range lines {
			var note string
			if json.Unmarshal(line.Fields["note"], &note); note != rows[i][0] || line.Prompt != rows[i][1] {
				t.Fatalf("%q became %q and %q", rows[i], note, line.Prompt)
			}
		}
	})
}
