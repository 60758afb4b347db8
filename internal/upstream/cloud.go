package upstream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// This file has what Bedrock and Vertex share.

const versionMember = "anthropic_version"

// cloudBody returns a request's body. It refuses a demand for a place, which a cloud would not keep.
func cloudBody(req Request) (rawjson.Value, *llm.Error) {
	body := rawjson.Value(bytes.TrimSpace(req.Body.Bytes()))
	geo := body.Get("inference_geo")
	if !geo.IsNull() && geo.Text() != claudemodel.GlobalRegion {
		return nil, &llm.Error{Status: http.StatusBadRequest, Type: wire.ErrorType(http.StatusBadRequest), Unbilled: true,
			Message: "inference_geo: Bedrock and Vertex do not take it; the upstream's region says where a request is served"}
	}
	if geo != nil {
		body = body.Without("inference_geo")
	}
	return body, nil
}

func textMember(name, text string) rawjson.Member {
	return rawjson.Member{Name: name, Value: rawjson.Quote(nil, "", text)}
}

// CodeCloudCredentials is the code of a cloud's refusal of our credentials, or of what they may do.
const CodeCloudCredentials = "cloud_credentials_refused"

// errorBody returns an error as the Messages API writes it.
func errorBody(kind, message string) []byte {
	described := map[string]any{"type": kind, "message": message}
	if kind == wire.ErrorType(http.StatusUnauthorized) {
		described["details"] = map[string]string{"error_code": CodeCloudCredentials}
	}
	body, _ := json.Marshal(map[string]any{"type": "error", "error": described}) // strings cannot fail
	return body
}

// editBody replaces a response's short body. One that breaks off is edited as far as it came.
func editBody(res *http.Response, edit func([]byte) []byte) {
	defer res.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(res.Body, 1<<20))
	res.Body = Bytes(edit(bytes.TrimSpace(body))).Reader()
}

// decodeRefusal gives a cloud's error the form of the Messages API.
func decodeRefusal(res *http.Response) {
	editBody(res, func(body []byte) []byte {
		// AWS quotes the headers of a request whose signature it refuses.
		body = redact.Secrets(nil).With(res.Request.Header.Get("X-Amz-Security-Token")).HideBytes(body)
		object, _ := rawjson.Parse(body)
		for first := range object.Elements() { // Vertex puts the error of a stream in an array
			object = first
			break
		}
		if object.Get("error").Get("type").IsString() {
			return object
		}
		if res.StatusCode == http.StatusForbidden { // the clouds answer so to bad credentials too, and name the account
			res.StatusCode = http.StatusUnauthorized
		}
		if res.StatusCode == http.StatusFailedDependency { // Bedrock's word for a fault of the model
			res.StatusCode = http.StatusBadGateway
		}
		message := cmp.Or(object.Get("error").Get("message").Text(), object.Get("message").Text(), object.Get("Message").Text(), string(body))
		return errorBody(wire.ErrorType(res.StatusCode), message)
	})
}

// credentialTimeout bounds a search for credentials, which may ask a metadata service that is not there.
const credentialTimeout = 15 * time.Second

// A credentialSource gives a cloud's present credentials. Requests share a call of fetch, so that they
// do not queue behind a slow one, and no two calls of it overlap.
type credentialSource[T any] struct {
	cloud, advice string
	fetch         func(context.Context) (T, error)
	flight        singleflight.Group
}

func (s *credentialSource[T]) get(ctx context.Context) (none T, _ *llm.Error) {
	fetched := s.flight.DoChan("", func() (any, error) {
		// Not the request's context, whose trace would take this for the request having left.
		ctx, cancel := context.WithTimeout(context.Background(), credentialTimeout)
		defer cancel()
		return s.fetch(ctx)
	})
	var result singleflight.Result
	select {
	case result = <-fetched:
	case <-ctx.Done():
		result.Err = ctx.Err()
	}
	if result.Err != nil {
		return none, &llm.Error{Message: fmt.Sprintf("no credentials for %s: %v", s.cloud, result.Err), Advice: s.advice, Unbilled: true, Err: result.Err}
	}
	return result.Val.(T), nil
}

// ableToServe leaves out the clouds that lack something which a request needs. If that would leave no
// upstream, it keeps them all, so that the caller is told what is lacking.
func ableToServe(all []*upstream, req *llm.Request) []*upstream {
	onlyAnthropic, searches := needs(req)
	able := slices.DeleteFunc(slices.Clone(all), func(u *upstream) bool {
		return u.kind != Anthropic && onlyAnthropic || u.kind == Bedrock && searches
	})
	if len(able) == 0 {
		return all
	}
	return able
}

// needs reports whether a request has something that neither cloud serves, and whether it has web
// search, which Vertex does.
func needs(req *llm.Request) (onlyAnthropic, searches bool) {
	for _, name := range []string{"container", "mcp_servers", "fallbacks", "inference_geo"} {
		onlyAnthropic = onlyAnthropic || !rawjson.Value(req.Fields[name]).IsNull()
	}
	for _, tool := range req.Tools {
		switch strings.TrimRight(rawjson.Value(tool).Get("type").Text(), "_0123456789") {
		case "code_execution", "web_fetch", "advisor":
			onlyAnthropic = true
		case "web_search":
			searches = true
		}
	}
	for _, message := range req.Messages {
		onlyAnthropic = onlyAnthropic || slices.ContainsFunc(message.Content, func(block llm.Block) bool {
			return hasRemoteSource(rawjson.Value(block)) || slices.ContainsFunc(slices.Collect(rawjson.Value(block).Get("content").Elements()), hasRemoteSource)
		})
	}
	return onlyAnthropic, searches
}

func hasRemoteSource(block rawjson.Value) bool {
	kind := string(block.Get("source").Get("type").Bytes())
	return kind == "url" || kind == "file"
}
