package batch

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/textfile"
	"github.com/toolgate/toolgate/llm"
)

const maxFileBytes = 256 << 20

// A Line is one prompt of a file.
type Line struct {
	Number int    // of the line on which it starts, from 1
	ID     string // the user's own name for it, if any
	Prompt string
	Fields map[string]json.RawMessage // all else that it says, which is its context
}

// Read returns the prompts of a file of JSON Lines or CSV, whichever it holds.
func Read(r io.Reader) ([]Line, error) {
	data, err := textfile.ReadAll(r, maxFileBytes)
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return nil, errors.New(`it is a workbook or an archive; save it as "CSV UTF-8"`)
	case !utf8.Valid(data):
		return nil, errors.New(`it is not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")`)
	case bytes.IndexByte(data, 0) >= 0:
		return nil, errors.New(`it holds NUL bytes, so it is not UTF-8 text; remove them, or save it as UTF-8`)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	read := readCSV
	if strings.IndexAny(strings.TrimSpace(text), "{[") == 0 {
		read = readJSONLines
	}
	lines, err := read(text)
	if err != nil {
		return nil, err
	}
	return lines, check(lines)
}

func check(lines []Line) error {
	if len(lines) == 0 {
		return errors.New("it has no prompts")
	}
	first := map[string]int{}
	for _, line := range lines {
		if llm.IsBlank(line.Prompt) {
			return fmt.Errorf(`line %d has no "prompt"`, line.Number)
		}
		if line.Fields["line"] != nil && line.Fields["run"] != nil && line.Fields["stop"] != nil {
			return errors.New("it holds a batch's results, whose prompts would all run again; to finish that batch, submit its own file")
		}
		if earlier, seen := first[line.ID]; seen && line.ID != "" {
			return fmt.Errorf("line %d has the id %q, and so does line %d", line.Number, line.ID, earlier)
		}
		first[line.ID] = line.Number
	}
	return nil
}

// set stores a member or a cell as the line's prompt, its id or one of its fields.
func (l *Line) set(name string, value json.RawMessage) error {
	isPrompt, isID := strings.EqualFold(name, "prompt"), strings.EqualFold(name, "id")
	switch {
	case string(value) == "null":
	case isPrompt && l.Prompt != "", isID && l.ID != "":
		return fmt.Errorf("%q is given twice", name)
	case isPrompt:
		if jsonv2.Unmarshal(value, &l.Prompt) != nil {
			return errors.New(`"prompt" must be a string`)
		}
		l.Prompt = strings.TrimSpace(l.Prompt)
	case isID:
		if jsonv2.Unmarshal(value, &l.ID) != nil {
			l.ID = string(value)
		}
	case strings.EqualFold(name, "context") && value[0] == '{':
		return eachMember(value, l.setField)
	default:
		return l.setField(name, value)
	}
	return nil
}

func (l *Line) setField(name string, value json.RawMessage) error {
	if l.Fields == nil {
		l.Fields = map[string]json.RawMessage{}
	}
	if _, taken := l.Fields[name]; taken {
		return fmt.Errorf("%q is given twice", name)
	}
	l.Fields[name] = value
	return nil
}

func eachMember(object []byte, do func(name string, value json.RawMessage) error) error {
	var members map[string]json.RawMessage
	if err := jsonv2.Unmarshal(object, &members); err != nil {
		return fmt.Errorf("it is not a whole JSON object (write one on each line): %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if err := do(name, members[name]); err != nil {
			return err
		}
	}
	return nil
}

func readJSONLines(text string) (lines []Line, _ error) {
	number := 0
	for row := range strings.Lines(text) {
		number++
		// Files that were joined end to end have a byte order mark at each seam.
		row = strings.TrimSpace(strings.TrimPrefix(row, "\ufeff"))
		if row == "" {
			continue
		}
		if row[0] != '{' {
			return nil, fmt.Errorf(`line %d is not a JSON object; write one on each line, like {"prompt": "..."}, with no [ ] around them`, number)
		}
		line := Line{Number: number}
		if err := eachMember([]byte(row), line.set); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		lines = append(lines, line)
	}
	return lines, nil
}

func readCSV(text string) (lines []Line, _ error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	rows, header, err := openCSV(text)
	if err != nil {
		return nil, err
	}
	for {
		cells, err := rows.next()
		if err == io.EOF {
			return lines, nil
		}
		if err != nil {
			return nil, fmt.Errorf(`%w; put a cell that has a " in quotes, and double each " inside it`, err)
		}
		var line Line
		line.Number, _ = rows.FieldPos(0)
		if err := line.fill(header, cells, rows.Comma); err != nil {
			return nil, fmt.Errorf("line %d: %w", line.Number, err)
		}
		lines = append(lines, line)
	}
}

// pointedThousands matches 1.200. Spreadsheets put semicolons between cells where that means 1200.
var pointedThousands = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[+-]?[1-9]\d{0,2}\.\d{3}$`) })

func (l *Line) fill(header, cells []string, separator rune) error {
	if strings.TrimPrefix(cells[0], "\ufeff") == header[0] && slices.Equal(cells[1:], header[1:]) {
		return errors.New("it repeats the header; delete it")
	}
	for i, cell := range cells {
		switch {
		case cell == "":
			continue
		case i >= len(header) || header[i] == "":
			return fmt.Errorf("cell %d, %.40q, is under no heading; name its column or, if it belongs to the cell before, quote the cell that has a %q", i+1, cell, separator)
		case separator == ';' && !strings.EqualFold(header[i], "id") && pointedThousands().MatchString(cell):
			return fmt.Errorf("%s is %s, and in a file with semicolons the point may mark thousands; write it without one, or put commas between the cells", header[i], cell)
		}
		value, _ := jsonv2.Marshal(cell) // it is valid UTF-8
		if err := l.set(header[i], value); err != nil {
			return err
		}
	}
	// A cell that was left out could be any of them, and the rest would be under the wrong headings.
	if len(cells) < len(header) && strings.Join(header[len(cells):], "") != "" {
		return fmt.Errorf("it has fewer cells (%d) than the header (%d); keep the %q of each empty cell", len(cells), len(header), separator)
	}
	return nil
}

// openCSV reads the header. The separator is the one that gives it a column named prompt.
func openCSV(text string) (csvRows, []string, error) {
	if first, rest, _ := strings.Cut(text, "\n"); len(first) == len("sep=;") && strings.HasPrefix(first, "sep=") {
		text = "\n" + rest // Excel's hint
	}
	for _, separator := range ",;\t|" {
		rows := csvRows{csv.NewReader(strings.NewReader(text))}
		rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
		header, err := rows.next()
		if err == nil && slices.ContainsFunc(header, func(name string) bool { return strings.EqualFold(name, "prompt") }) {
			return rows, header, nil
		}
	}
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return csvRows{}, nil, fmt.Errorf(`its first row, %.60q, must be a JSON object, or a CSV header with a column named "prompt"`, first)
}

type csvRows struct{ *csv.Reader }

// next returns the next row that has something in it, with its cells trimmed.
func (r csvRows) next() ([]string, error) {
	for {
		cells, err := r.Read()
		if err != nil {
			return nil, err
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
			return cells, nil
		}
	}
}
