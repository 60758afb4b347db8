// Package cloudtest has stand-ins for Amazon Bedrock and Google Vertex AI, on loopback. Each checks a
// request as the cloud's documentation describes, and passes it on to a scripted server. They use none
// of the product's code, and neither cloud's library, so that a mistake is not made on both sides.
package cloudtest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/toolgatetest"
)

// A Cloud is a running stand-in. A request that it refuses fails the test, unless only its credentials were wrong.
type Cloud struct {
	URL string
	API *toolgatetest.Server // gives the replies, and keeps the bill

	t     testing.TB
	mu    sync.Mutex
	paths []string
}

func start(t testing.TB, serve func(*Cloud, http.ResponseWriter, *http.Request, []byte)) *Cloud {
	c := &Cloud{API: toolgatetest.New(t), t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		c.paths = append(c.paths, r.URL.EscapedPath())
		c.mu.Unlock()
		serve(c, w, r, body)
	}))
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// Paths returns the paths of the requests so far.
func (c *Cloud) Paths() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.paths)
}

// Isolate gives the test the dummy AWS credentials, and keeps both clouds' libraries from the machine's
// own files and from any metadata service.
func Isolate(t testing.TB) {
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": AccessKey, "AWS_SECRET_ACCESS_KEY": SecretKey, "AWS_SESSION_TOKEN": SessionToken,
		"AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none, "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_PROFILE": "", "AWS_BEARER_TOKEN_BEDROCK": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "",
		"GOOGLE_APPLICATION_CREDENTIALS": none, "GCE_METADATA_HOST": "127.0.0.1:9",
	} {
		t.Setenv(name, value)
	}
}

type object map[string]json.RawMessage

func (o object) text(name string) (text string) {
	_ = json.Unmarshal(o[name], &text) // anything else is no text
	return text
}

func encode(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it is made of valid JSON
	return bytes.TrimSpace(out.Bytes())
}

// forward sends a body to the scripted server. The cloud's own spelling of the first version is given.
func (c *Cloud) forward(r *http.Request, path string, body object, firstVersion string, betas []string) *http.Response {
	version := body.text("anthropic_version")
	if version == firstVersion {
		version = "2023-06-01"
	}
	delete(body, "anthropic_version")
	req, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, c.API.URL+path, bytes.NewReader(encode(body)))
	req.Header = http.Header{"X-Api-Key": {c.API.Key}, "Anthropic-Version": {version}, "Anthropic-Beta": betas, "Content-Type": {"application/json"}}
	res, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	return res
}

func answer(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	w.Write(encode(value))
}

type apiError struct {
	Error struct{ Type, Message string }
}
