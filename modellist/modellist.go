package modellist

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/textfile"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/spend"
)

// DefaultName is the usual name of the variable or file that holds a list.
const DefaultName = "OAI_CONFIG_LIST"

// A List is entries in the order in which to try them.
type List []Entry

// An Entry is one model. It prints and encodes without its key.
type Entry struct {
	Model      string       `json:"model"`
	APIKey     string       `json:"-"`
	BaseURL    string       `json:"-"`
	APIType    string       `json:"api_type,omitempty"`
	APIVersion string       `json:"api_version,omitempty"`
	Client     string       `json:"model_client_cls,omitempty"`
	Tags       []string     `json:"tags,omitempty"`
	Price      *spend.Price `json:"price,omitempty"` // per million tokens; nil if the entry has none

	// Request has the members that the entry sets in each request, as [llm.Request.With] takes them.
	// A [Client] applies them itself.
	Request map[string]json.RawMessage `json:"-"`
	// Raw is the entry as it was written, for a [Client] that has settings of its own.
	Raw json.RawMessage `json:"-"`
}

// String returns the model's name.
func (e Entry) String() string { return e.Model }

// GoString leaves the key out of %#v as well.
func (e Entry) GoString() string { return fmt.Sprintf("modellist.Entry{Model: %q}", e.Model) }

// Load reads the list in the environment variable of that name, which holds JSON or a file's path.
// If there is no such variable, name is itself the path. An empty name is [DefaultName].
func Load(name string) (List, error) {
	name = cmp.Or(name, DefaultName)
	data, err := read(name)
	if err != nil {
		return nil, err
	}
	list, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return list, nil
}

func read(name string) ([]byte, error) {
	value := strings.TrimSpace(strings.TrimPrefix(os.Getenv(name), "\ufeff"))
	if strings.HasPrefix(value, "[") || strings.HasPrefix(value, "{") {
		return []byte(value), nil
	}
	data, err := os.ReadFile(cmp.Or(value, name))
	if e, ok := errors.AsType[*fs.PathError](err); ok && value != "" {
		// The value is not shown: it may be JSON, keys and all, inside stray quotes.
		return nil, fmt.Errorf("the variable %s holds neither a JSON array nor the path of a readable file: %w", name, e.Err)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no environment variable named %s, and the %w", name, fs.ErrNotExist)
	}
	return data, err
}

// Parse reads a JSON array of entries, in UTF-8 or, with a byte order mark, UTF-16.
func Parse(data []byte) (List, error) {
	data, err := io.ReadAll(textfile.NewReader(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the list holds NUL bytes, as UTF-16 does: save it as UTF-8")
	}
	array, err := rawjson.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("the list is %w", err)
	}
	if !array.IsArray() {
		return nil, errors.New(`the list must be a JSON array, such as [{"model": "claude-sonnet-5-6", "api_type": "anthropic"}]`)
	}
	var list List
	for object := range array.Elements() {
		entry, err := parseEntry(object)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", len(list)+1, err)
		}
		list = append(list, entry)
	}
	return list, nil
}

func parseEntry(object rawjson.Value) (e Entry, err error) {
	e.Raw = json.RawMessage(object)
	texts := map[string]*string{
		"model": &e.Model, "api_key": &e.APIKey, "base_url": &e.BaseURL, "api_type": &e.APIType,
		"api_version": &e.APIVersion, "model_client_cls": &e.Client,
	}
	for name, value := range object.Members() {
		if text := texts[string(name)]; text != nil {
			if !value.IsString() && !value.IsNull() {
				return e, fmt.Errorf("%s must be a string", name)
			}
			*text = strings.TrimSpace(value.Text())
		}
	}
	// Ignoring another name for the address would send the entry's key to the default server.
	for _, name := range []string{"api_base", "azure_endpoint"} {
		e.BaseURL = cmp.Or(e.BaseURL, object.Get(name).Text())
	}
	if e.Model == "" {
		return e, errors.New(`it must be an object with a "model"`)
	}
	e.Tags = values(object.Get("tags"))
	e.Request, err = e.parseRequest(object)
	if err != nil {
		return e, err
	}
	if price := object.Get("price"); !price.IsNull() {
		e.Price, err = e.parsePrice(price)
	}
	return e, err
}

// values returns a member's value, or each of them if it is an array, as text.
func values(value rawjson.Value) []string {
	items := []rawjson.Value{value}
	if value.IsArray() {
		items = slices.Collect(value.Elements())
	}
	var all []string
	for _, item := range items {
		if item.IsString() {
			all = append(all, item.Text())
		} else if !item.IsNull() {
			all = append(all, string(item))
		}
	}
	return all
}

// Filter returns the entries that match every key of filter, such as "model" or "tags". An entry
// matches a key if its value, or any one in its list, is among the key's values.
func (l List) Filter(filter map[string][]string) List {
	return slices.DeleteFunc(slices.Clone(l), func(e Entry) bool {
		for key, wanted := range filter {
			if !slices.ContainsFunc(e.values(key), func(value string) bool { return slices.Contains(wanted, value) }) {
				return true
			}
		}
		return false
	})
}

func (e Entry) values(key string) []string {
	switch key {
	case "model":
		return []string{e.Model}
	case "api_type":
		return []string{e.APIType}
	case "tags":
		return e.Tags
	}
	return values(rawjson.Value(e.Raw).Get(key))
}
