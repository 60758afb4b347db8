package responses

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// A request may name an earlier response, to go on from it, or an item of one, in place of repeating it.
// The ids of a response and its items share a random secret: resp_SECRET, msg_SECRET, fc_SECRET_0. The
// response is stored encrypted with that secret, under a digest of it, which is its anchor. So only a
// client that has one of the ids can have it read.

// An Archive holds sealed responses.
type Archive interface {
	// Sealed returns one for each anchor, which is nil if it has none.
	Sealed(anchors []string) ([][]byte, error)
}

// A NotStoredError says that a request names a response or an item that the archive lacks.
type NotStoredError struct {
	ID     string
	IsItem bool
}

func (e *NotStoredError) Error() string {
	if e.IsItem {
		return fmt.Sprintf("input: the item %.100q is not stored", e.ID)
	}
	return fmt.Sprintf("previous_response_id: the response %.100q is not stored", e.ID)
}

// ErrTooLarge says that a request is over the API's limit once what it names is put in.
var ErrTooLarge = errors.New("the conversation is too large")

// Seal returns the response as an [Archive] is to hold it. Its items can then be named. With its
// input, it can also be a previous response.
func (r *Request) Seal(shown llm.Content, withInput bool) (anchor string, sealed []byte) {
	b := r.appendItems([]byte(`{"output":[`), shown.Text(), shown.ToolUses())
	b = append(b, ']')
	if withInput {
		input := rawjson.Value(bytes.TrimSpace(r.body)).Get("input")
		if input.IsNull() {
			input = rawjson.Value("[]")
		}
		b = append(rawjson.Quote(b, `,"previous":`, r.members["previous_response_id"].Text()), `,"input":`...)
		b = append(b, input...)
	}
	return anchorOf(r.secret), cipherOf(r.secret).Seal(nil, nil, append(b, '}'), nil)
}

func secretOf(id string) string {
	_, rest, _ := strings.Cut(id, "_")
	secret, _, _ := strings.Cut(rest, "_")
	return secret
}

// anchorOf begins with a mark that no call id has.
func anchorOf(secret string) string {
	sum := sha256.Sum256([]byte("anchor " + secret))
	return "$" + hex.EncodeToString(sum[:16])
}

func cipherOf(secret string) cipher.AEAD {
	key := sha256.Sum256([]byte("key " + secret))
	block, _ := aes.NewCipher(key[:])              // the key has a valid length
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and the cipher is AES
	return aead
}

// A storedResponse is a response that has been unsealed.
type storedResponse struct {
	previous      string
	input, output []item
	hasInput      bool
}

// A storedReader puts in what one request names.
type storedReader struct {
	archive  Archive
	bySecret map[string]*storedResponse // nil for one that the archive lacks
	room     int                        // how many more bytes may be put in
	latest   string                     // the anchor of the last response that was used
}

// expand returns the items of the previous responses, if any, and then these, with each reference replaced.
func (s *storedReader) expand(previous string, items []item) ([]item, error) {
	earlier, err := s.conversationUpTo(previous)
	if err != nil {
		return nil, err
	}
	if len(earlier) > 0 {
		items = append(earlier, items...)
	}
	if err := s.replaceReferences(items); err != nil {
		return nil, err
	}
	if previous != "" {
		s.latest = anchorOf(secretOf(previous))
		skipRepeatedCalls(items)
	}
	return items, nil
}

// conversationUpTo returns the input and output of a response and of those before it, oldest first.
func (s *storedReader) conversationUpTo(id string) ([]item, error) {
	var parts [][]item
	for id != "" { // a response is made after the one that it names, so there is no cycle
		if err := s.load([]string{secretOf(id)}); err != nil {
			return nil, err
		}
		response := s.bySecret[secretOf(id)]
		if response == nil || !response.hasInput || id != responseID(secretOf(id)) {
			return nil, &NotStoredError{ID: id}
		}
		parts, id = append(parts, response.output, response.input), response.previous
	}
	slices.Reverse(parts)
	return slices.Concat(parts...), nil
}

func (s *storedReader) replaceReferences(items []item) error {
	var secrets []string
	for i, it := range items {
		switch {
		case it.kind != referenceItem:
		case strings.HasPrefix(it.id.Text(), reasoningPrefix): // it would be left out anyway
			items[i].kind = skippedItem
		default:
			secrets = append(secrets, secretOf(it.id.Text()))
		}
	}
	if err := s.load(secrets); err != nil {
		return err
	}
	for i, it := range items {
		if it.kind != referenceItem {
			continue
		}
		id := it.id.Text()
		found, ok := s.bySecret[secretOf(id)].item(id)
		if !ok {
			return &NotStoredError{ID: id, IsItem: true}
		}
		if s.room -= len(found.content); s.room < 0 {
			return ErrTooLarge
		}
		items[i], s.latest = found, anchorOf(secretOf(id))
	}
	return nil
}

func (r *storedResponse) item(id string) (item, bool) {
	if r != nil {
		for _, it := range r.output {
			if it.id.Text() == id {
				return it, true
			}
		}
	}
	return item{}, false
}

// load reads those of the responses that it has not read, in one look-up.
func (s *storedReader) load(secrets []string) error {
	var wanted, anchors []string
	for _, secret := range secrets {
		if s.bySecret == nil {
			s.bySecret = map[string]*storedResponse{}
		}
		if _, asked := s.bySecret[secret]; !asked {
			s.bySecret[secret] = nil
			wanted, anchors = append(wanted, secret), append(anchors, anchorOf(secret))
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	all, err := s.archive.Sealed(anchors)
	if err != nil {
		return err
	}
	for i, sealed := range all {
		if s.room -= len(sealed); s.room < 0 {
			return ErrTooLarge
		}
		if sealed != nil {
			s.bySecret[wanted[i]] = unseal(wanted[i], sealed)
		}
	}
	return nil
}

// unseal returns nil unless [Request.Seal] made the data, which therefore has no faults.
func unseal(secret string, sealed []byte) *storedResponse {
	data, err := cipherOf(secret).Open(nil, nil, sealed, nil)
	if err != nil {
		return nil
	}
	response, c := &storedResponse{}, rawjson.NewCursor(data)
	for name := range c.Members() {
		switch string(name) {
		case "previous":
			response.previous = c.Value().Text()
		case "input":
			response.input, _ = readItems(c)
			response.hasInput = true
		case "output":
			response.output, _ = readItems(c)
		}
	}
	return response
}

// skipRepeatedCalls leaves out the calls and results that an earlier item has. Vercel's SDK sends a
// previous response's calls again, beside their results.
func skipRepeatedCalls(items []item) {
	seen := map[[2]string]bool{}
	for i, it := range items {
		if it.callID == nil {
			continue
		}
		key := [2]string{it.kind, it.callID.Text()}
		if seen[key] {
			items[i].kind = skippedItem
		}
		seen[key] = true
	}
}
