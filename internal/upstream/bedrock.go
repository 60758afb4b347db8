package upstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"github.com/toolgate/toolgate/internal/claudemodel"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// bedrock is Amazon Bedrock's InvokeModel, the one operation that serves every Claude model.
type bedrock struct {
	config      Config
	base        *url.URL
	signer      *v4.Signer
	credentials credentialSource[aws.Credentials]
	chain       aws.CredentialsProvider // nil until it has been loaded
}

func newBedrock(config Config) (provider, error) {
	if config.APIKey == "" && config.AWSProfile == "" {
		config.APIKey = strings.TrimSpace(os.Getenv("AWS_BEARER_TOKEN_BEDROCK"))
	}
	base, err := config.baseURL("https://bedrock-runtime." + config.Region + ".amazonaws.com")
	b := &bedrock{config: config, base: base, signer: v4.NewSigner()}
	b.credentials.cloud, b.credentials.fetch = "Bedrock", b.fetchCredentials
	b.credentials.advice = "give the upstream an api_key or an aws_profile, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	return b, err
}

func (b *bedrock) fetchCredentials(ctx context.Context) (aws.Credentials, error) {
	if b.chain == nil {
		loaded, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(b.config.Region), awsconfig.WithSharedConfigProfile(b.config.AWSProfile))
		if err != nil {
			return aws.Credentials{}, err
		}
		b.chain = loaded.Credentials
	}
	return b.chain.Retrieve(ctx)
}

// billedName is the id to invoke. It never keeps a profile that the caller named, since the upstream's
// own says where requests may go.
func (b *bedrock) billedName(model string) string {
	return cmp.Or(b.config.statedID(model), b.config.profile()+"."+claudemodel.BedrockID(model))
}

func (b *bedrock) encode(ctx context.Context, model string, req Request) (*http.Request, *llm.Error) {
	body, failure := cloudBody(req)
	if failure != nil {
		return nil, failure
	}
	if req.operation == countTokens && !claudemodel.IsLegacyOnBedrock(model) && b.config.BaseURL == "" {
		return b.encodeMantleCount(ctx, model, body, req)
	}
	body = invokeBody(model, body, req)
	id, action := b.billedName(model), "invoke"
	switch {
	case req.operation == countTokens: // it takes no profile
		id, action, body = claudemodel.BedrockID(model), "count-tokens", countBody(body)
	case req.Stream:
		action = "invoke-with-response-stream"
	}
	// The colons of an id are escaped too, as AWS's own clients do.
	path := "/model/" + strings.ReplaceAll(url.PathEscape(id), ":", "%3A") + "/" + action
	return b.authorize(ctx, newRequest(b.base, path, Bytes(body)), "bedrock", body)
}

// invokeBody has the version and the betas in place of the model and the choice of a stream.
func invokeBody(model string, body rawjson.Value, req Request) rawjson.Value {
	legacy, version := claudemodel.IsLegacyOnBedrock(model), req.Version
	if legacy || version == claudemodel.OldVersion {
		version = claudemodel.BedrockVersion
	}
	if legacy {
		body = wire.WithoutTopLevelMarker(body)
	}
	members := []rawjson.Member{textMember(versionMember, version)}
	betas := strings.FieldsFunc(strings.Join(req.Betas, ","), func(r rune) bool { return r == ',' || r == ' ' })
	if len(betas) > 0 {
		list, _ := json.Marshal(betas) // strings cannot fail
		members = append(members, rawjson.Member{Name: "anthropic_beta", Value: list})
	}
	return body.Without("model", "stream").With(members...)
}

// countBody wraps a request for CountTokens, which wants a whole one, with room to think.
func countBody(body rawjson.Value) rawjson.Value {
	budget, _ := body.Get("thinking").Get("budget_tokens").Count()
	body = body.With(rawjson.Member{Name: "max_tokens", Value: rawjson.Int(nil, "", budget+1)})
	return append(base64.StdEncoding.AppendEncode([]byte(`{"input":{"invokeModel":{"body":"`), body), `"}}}`...)
}

// encodeMantleCount asks Bedrock's Messages endpoint, the only one that counts for the newer models.
func (b *bedrock) encodeMantleCount(ctx context.Context, model string, body rawjson.Value, req Request) (*http.Request, *llm.Error) {
	body = body.With(textMember("model", claudemodel.BedrockID(model)))
	base := &url.URL{Scheme: "https", Host: "bedrock-mantle." + b.config.Region + ".api.aws", Path: "/anthropic"}
	encoded := newRequest(base, countPath, Bytes(body))
	encoded.Header.Set(VersionHeader, req.Version)
	if len(req.Betas) > 0 {
		encoded.Header.Set(BetaHeader, strings.Join(req.Betas, ","))
	}
	return b.authorize(ctx, encoded, "bedrock-mantle", body)
}

func (b *bedrock) authorize(ctx context.Context, req *http.Request, service string, body []byte) (*http.Request, *llm.Error) {
	if b.config.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+b.config.APIKey)
		return req, nil
	}
	credentials, failure := b.credentials.get(ctx)
	if failure != nil {
		return nil, failure
	}
	sum := sha256.Sum256(body)
	if err := b.signer.SignHTTP(ctx, credentials, req, hex.EncodeToString(sum[:]), service, b.config.Region, time.Now()); err != nil {
		return nil, wire.Invalid(err)
	}
	return req, nil
}

func (b *bedrock) decode(res *http.Response, req Request) {
	res.Header.Set("Request-Id", cmp.Or(res.Header.Get("Request-Id"), res.Header.Get("X-Amzn-Requestid")))
	switch {
	case res.StatusCode >= 400:
		decodeRefusal(res)
	case req.operation == countTokens:
		editBody(res, func(body []byte) []byte {
			object, _ := rawjson.ParseObject(body)
			if tokens, ok := object.Get("inputTokens").Count(); ok {
				return append(rawjson.Int(nil, `{"input_tokens":`, tokens), '}')
			}
			return body
		})
	case strings.HasPrefix(res.Header.Get("Content-Type"), "application/vnd.amazon.eventstream"):
		res.Header.Set("Content-Type", "text/event-stream")
		res.Body = newEventStream(res.Body)
	}
}
