package upstream

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/textfile"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// vertex is Google Vertex AI's rawPredict.
type vertex struct {
	config Config
	base   *url.URL
	token  credentialSource[string]
	tokens oauth2.TokenSource // nil until it has been loaded
}

func newVertex(config Config) (provider, error) {
	host := config.Region + "-aiplatform.googleapis.com"
	switch config.Region {
	case claudemodel.GlobalRegion:
		host = "aiplatform.googleapis.com"
	case "us", "eu":
		host = "aiplatform." + config.Region + ".rep.googleapis.com"
	}
	base, err := config.baseURL("https://" + host)
	v := &vertex{config: config, base: base}
	v.token.cloud, v.token.fetch = "Vertex", v.fetchToken
	v.token.advice = "give the upstream a credentials_file, or set GOOGLE_APPLICATION_CREDENTIALS"
	return v, err
}

func (v *vertex) fetchToken(context.Context) (string, error) {
	if v.config.APIKey != "" {
		return v.config.APIKey, nil
	}
	if v.tokens == nil {
		credentials, err := v.findCredentials()
		if err != nil {
			return "", err
		}
		v.tokens = credentials.TokenSource
	}
	token, err := v.tokens.Token()
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

func (v *vertex) findCredentials() (*google.Credentials, error) {
	const scope, maxFileBytes = "https://www.googleapis.com/auth/cloud-platform", 1 << 20
	// The credentials keep this context for every later refresh, so the client has the time limit.
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Transport: wire.Client().Transport, Timeout: credentialTimeout})
	if v.config.CredentialsFile == "" {
		return google.FindDefaultCredentials(ctx, scope)
	}
	file, err := textfile.Read(v.config.CredentialsFile, maxFileBytes)
	if err != nil {
		return nil, err
	}
	object, _ := rawjson.ParseObject(file) // the library says what is wrong with it
	return google.CredentialsFromJSONWithType(ctx, file, google.CredentialsType(object.Get("type").Text()), scope)
}

func (v *vertex) modelID(model string) string {
	return cmp.Or(v.config.statedID(model), claudemodel.VertexID(model))
}

func (v *vertex) billedName(model string) string {
	return claudemodel.VertexName(v.config.Region, v.modelID(model))
}

func (v *vertex) encode(ctx context.Context, model string, req Request) (*http.Request, *llm.Error) {
	body, failure := cloudBody(req)
	if failure != nil {
		return nil, failure
	}
	token, failure := v.token.get(ctx)
	if failure != nil {
		return nil, failure
	}
	version := textMember(versionMember, req.Version)
	if req.Version == claudemodel.OldVersion {
		version = textMember(versionMember, claudemodel.VertexVersion)
	}
	action := url.PathEscape(v.modelID(model)) + ":rawPredict"
	if req.Stream {
		action = url.PathEscape(v.modelID(model)) + ":streamRawPredict"
	}
	if req.operation == countTokens {
		action, body = "count-tokens:rawPredict", body.With(version, textMember("model", v.modelID(model)))
	} else {
		body = body.Without("model").With(version)
	}
	encoded := newRequest(v.base, "/v1/projects/"+v.config.Project+"/locations/"+v.config.Region+"/publishers/anthropic/models/"+action, Bytes(body))
	encoded.Header["Authorization"], encoded.Header[BetaHeader] = []string{"Bearer " + token}, req.Betas
	return encoded, nil
}

func (v *vertex) decode(res *http.Response, _ Request) {
	if res.StatusCode >= 400 {
		decodeRefusal(res)
	}
}
