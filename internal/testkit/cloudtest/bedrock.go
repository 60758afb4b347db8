package cloudtest

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The dummy credentials that the stand-in for Bedrock accepts.
const (
	AccessKey    = "AKIDDUMMY"
	SecretKey    = "dummy-secret-key"
	SessionToken = "dummy-session-token"
	BedrockKey   = "dummy-bedrock-api-key"
)

// bedrockModels gives the Claude API's name for each foundation model, and whether it is of the older integration.
var bedrockModels = map[string]struct {
	name   string
	legacy bool
}{
	"anthropic.claude-sonnet-5-6":              {"claude-sonnet-5-6", false},
	"anthropic.claude-sonnet-4-6":              {"claude-sonnet-4-6", true},
	"anthropic.claude-opus-4-6-v1":             {"claude-opus-4-6", true},
	"anthropic.claude-haiku-4-5-20251001-v1:0": {"claude-haiku-4-5-20251001", true},
}

var bedrockPath = regexp.MustCompile(`^/model/((?:global|us|eu)\.)?([^/]+)/(invoke|invoke-with-response-stream|count-tokens)$`)

// Bedrock starts a stand-in for bedrock-runtime in a region.
func Bedrock(t testing.TB, region string) *Cloud {
	return start(t, func(c *Cloud, w http.ResponseWriter, r *http.Request, body []byte) {
		canonical, signed := checkSignature(r, body, region)
		if !signed && r.Header.Get("Authorization") != "Bearer "+BedrockKey {
			answer(w, http.StatusForbidden, map[string]string{"message": "The signature does not match. The canonical string should have been: " + canonical})
			return
		}
		if fault := c.serveBedrock(w, r, body); fault != "" {
			t.Errorf("Bedrock refused %s: %s", r.URL.Path, fault)
			answer(w, http.StatusBadRequest, map[string]string{"message": fault})
		}
	})
}

func (c *Cloud) serveBedrock(w http.ResponseWriter, r *http.Request, raw []byte) (fault string) {
	path := bedrockPath.FindStringSubmatch(r.URL.Path)
	if path == nil {
		return "there is no such operation"
	}
	model, known := bedrockModels[path[2]]
	counts, streams := path[3] == "count-tokens", path[3] == "invoke-with-response-stream"
	if !known || counts == (path[1] != "") { // a count takes a foundation model, and the rest a profile
		return "The provided model identifier is invalid."
	}
	if counts {
		var wrapped struct {
			Input struct{ InvokeModel struct{ Body []byte } }
		}
		_ = json.Unmarshal(raw, &wrapped) // what is missing is refused below
		raw = wrapped.Input.InvokeModel.Body
	}
	var body object
	var betas []string
	_ = json.Unmarshal(raw, &body)
	_ = json.Unmarshal(body["anthropic_beta"], &betas)
	switch version := body.text("anthropic_version"); {
	case version != "bedrock-2023-05-31" && (model.legacy || version != "2026-10-21"):
		return "anthropic_version: invalid API version " + version
	case body["model"] != nil, body["stream"] != nil, model.legacy && body["cache_control"] != nil:
		return "Extra inputs are not permitted"
	case body["max_tokens"] == nil:
		return "max_tokens: Field required"
	}
	delete(body, "anthropic_beta")
	body["model"] = encode(model.name)
	target := "/v1/messages"
	if counts {
		target += "/count_tokens"
		delete(body, "max_tokens")
	} else {
		body["stream"] = encode(streams)
	}
	res := c.forward(r, target, body, "bedrock-2023-05-31", betas)
	defer res.Body.Close()
	w.Header().Set("X-Amzn-Requestid", "bedrock-request")
	if streams && res.StatusCode == http.StatusOK {
		writeFrames(w, res.Body)
		return ""
	}
	var reply object
	var refusal apiError
	data, _ := io.ReadAll(res.Body)
	_ = json.Unmarshal(data, &reply)
	_ = json.Unmarshal(data, &refusal)
	switch {
	case res.StatusCode != http.StatusOK:
		answer(w, min(res.StatusCode, http.StatusServiceUnavailable), map[string]string{"message": refusal.Error.Message})
	case counts:
		answer(w, http.StatusOK, object{"inputTokens": reply["input_tokens"]})
	default:
		answer(w, http.StatusOK, reply)
	}
	return ""
}

func writeFrames(w http.ResponseWriter, events io.Reader) {
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	for lines := bufio.NewScanner(events); lines.Scan(); {
		event, isData := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		if !isData {
			continue
		}
		var failure apiError
		_ = json.Unmarshal(event, &failure)
		frame := Frame(encode(map[string]any{"bytes": event, "p": "abcd"}), ":message-type", "event", ":event-type", "chunk")
		if failure.Error.Type != "" {
			frame = Frame(encode(map[string]string{"message": failure.Error.Message}), ":message-type", "exception", ":exception-type", "serviceUnavailableException")
		}
		for piece := range slices.Chunk(frame, len(frame)/2+1) { // a frame need not arrive whole
			w.Write(piece)
			w.(http.Flusher).Flush()
		}
	}
}

// Frame returns a message of AWS's event stream. Headers are pairs of a name and a value.
func Frame(payload []byte, headers ...string) []byte {
	const stringType, overhead = 7, 16
	var head []byte
	for pair := range slices.Chunk(headers, 2) {
		head = append(append(append(head, byte(len(pair[0]))), pair[0]...), stringType)
		head = append(binary.BigEndian.AppendUint16(head, uint16(len(pair[1]))), pair[1]...)
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(overhead+len(head)+len(payload)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(head)))
	frame = binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
	frame = slices.Concat(frame, head, payload)
	return binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
}

var signedHeaders = regexp.MustCompile(`SignedHeaders=([^,]+)`)

// checkSignature works out the request's Signature Version 4.
func checkSignature(r *http.Request, body []byte, region string) (canonical string, valid bool) {
	given, date := r.Header.Get("Authorization"), r.Header.Get("X-Amz-Date")
	names := signedHeaders.FindStringSubmatch(given)
	if names == nil || len(date) < 8 {
		return "", false
	}
	path := strings.ReplaceAll(url.QueryEscape(r.URL.EscapedPath()), "%2F", "/") // it is escaped a second time
	canonical = r.Method + "\n" + path + "\n\n"
	header := r.Header.Clone()
	header.Set("Host", r.Host)
	for name := range strings.SplitSeq(names[1], ";") {
		canonical += name + ":" + header.Get(name) + "\n"
	}
	canonical += fmt.Sprintf("\n%s\n%x", names[1], sha256.Sum256(body))
	scope := date[:8] + "/" + region + "/bedrock/aws4_request"
	signature := []byte("AWS4" + SecretKey)
	for _, part := range append(strings.Split(scope, "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, scope, sha256.Sum256([]byte(canonical)))) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(part))
		signature = mac.Sum(nil)
	}
	want := fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x", AccessKey, scope, names[1], signature)
	return canonical, given == want && header.Get("X-Amz-Security-Token") == SessionToken
}
