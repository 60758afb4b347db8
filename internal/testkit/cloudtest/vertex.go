package cloudtest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// The project that the stand-in for Vertex serves, and the dummy token that it issues and accepts.
const (
	Project     = "dummy-project"
	AccessToken = "dummy-access-token"
)

var vertexModels = map[string]string{
	"claude-sonnet-5-6": "claude-sonnet-5-6", "claude-sonnet-4-6": "claude-sonnet-4-6", "claude-haiku-4-5@20251001": "claude-haiku-4-5-20251001",
}

var accountKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, _ := rsa.GenerateKey(rand.Reader, 1024) // the size is valid
	return key
})

// Vertex starts a stand-in for a region of Vertex AI, and for Google's token service.
func Vertex(t testing.TB, region string) *Cloud {
	return start(t, func(c *Cloud, w http.ResponseWriter, r *http.Request, body []byte) {
		switch {
		case r.URL.Path == "/token" && isSignedAssertion(body):
			answer(w, http.StatusOK, map[string]any{"access_token": AccessToken, "token_type": "Bearer", "expires_in": 3600})
		case r.Header.Get("Authorization") != "Bearer "+AccessToken:
			googleError(w, http.StatusUnauthorized, "Request had invalid authentication credentials.")
		default:
			if fault := c.serveVertex(w, r, body, region); fault != "" {
				t.Errorf("Vertex refused %s: %s", r.URL.Path, fault)
				googleError(w, http.StatusBadRequest, fault)
			}
		}
	})
}

// ServiceAccount writes the file of a dummy service account whose tokens come from the stand-in.
func (c *Cloud) ServiceAccount() (path string) {
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(accountKey())})
	account := map[string]string{"type": "service_account", "client_email": "dummy@example.com", "private_key": string(key), "token_uri": c.URL + "/token"}
	path = filepath.Join(c.t.TempDir(), "account.json")
	if err := os.WriteFile(path, encode(account), 0o600); err != nil {
		c.t.Fatal(err)
	}
	return path
}

func isSignedAssertion(form []byte) bool {
	values, _ := url.ParseQuery(string(form))
	parts := strings.Split(values.Get("assertion"), ".")
	if len(parts) != 3 {
		return false
	}
	claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	sum := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	return strings.Contains(string(claims), "auth/cloud-platform") && rsa.VerifyPKCS1v15(&accountKey().PublicKey, crypto.SHA256, sum[:], signature) == nil
}

func (c *Cloud) serveVertex(w http.ResponseWriter, r *http.Request, raw []byte, region string) (fault string) {
	rest, found := strings.CutPrefix(r.URL.Path, "/v1/projects/"+Project+"/locations/"+region+"/publishers/anthropic/models/")
	id, method, _ := strings.Cut(rest, ":")
	var body object
	_ = json.Unmarshal(raw, &body) // what is missing is refused below
	target, wanted := "/v1/messages", "rawPredict"
	if id == "count-tokens" {
		id, target = body.text("model"), target+"/count_tokens"
		delete(body, "model")
	}
	if string(body["stream"]) == "true" {
		wanted = "streamRawPredict"
	}
	switch version := body.text("anthropic_version"); {
	case !found || method != wanted || vertexModels[id] == "":
		return "there is no such model or method"
	case version != "vertex-2023-10-16" && version != "2026-10-21":
		return "anthropic_version: invalid API version " + version
	case body["model"] != nil:
		return "model: Extra inputs are not permitted"
	}
	body["model"] = encode(vertexModels[id])
	res := c.forward(r, target, body, "vertex-2023-10-16", r.Header["Anthropic-Beta"])
	defer res.Body.Close()
	if res.StatusCode == http.StatusTooManyRequests { // quotas are Google's, and other errors Anthropic's
		googleError(w, res.StatusCode, "Quota exceeded.")
		return ""
	}
	w.Header().Set("Content-Type", res.Header.Get("Content-Type"))
	w.WriteHeader(res.StatusCode)
	io.Copy(w, res.Body)
	return ""
}

func googleError(w http.ResponseWriter, status int, message string) {
	answer(w, status, []any{map[string]any{"error": map[string]any{"code": status, "message": message}}})
}
