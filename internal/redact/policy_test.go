package redact_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/internal/redact"
)

func TestPolicyMasks(t *testing.T) {
	policy := redact.NewPolicy([]string{"shop-token-1"}, []string{"card_number", "año"})
	for text, want := range map[string]string{
		`{"cardNumber": 4242, "author": "Ada", "n": 9007199254740993}`: `{"cardNumber": "[redacted]", "author": "Ada", "n": 9007199254740993}`,
		`[{"a":{"Card-Number":{"x":["1]"]},"b":1}}]`:                   `[{"a":{"Card-Number":"[redacted]","b":1}}]`,
		`{"body":"{\"password\":\"x\"}","AÑO":1,"token":null}`:         `{"body":"{\"password\":\"[redacted]\"}","AÑO":"[redacted]","token":null}`,
		`{"pass\u0077ord":"x","password":"y"}`:                         `{"pass\u0077ord":"[redacted]","password":"[redacted]"}`,
		`{"ok":1,"card_number":"4242 42`:                               `{"ok":1,"card_number":[redacted]`,
		`GET /pay?card_number=4242&x=1 failed`:                         `GET /pay?card_number=[redacted]&x=1 failed`,
		"Authorization: Basic abc\nHost: shop":                         "Authorization: [redacted]\nHost: shop",
		`{'card_number': '4242, 42', 'n': 1}`:                          `{'card_number': [redacted], 'n': 1}`,
		`- /card_number: is required`:                                  `- /card_number: is required`,
		`sent shop-token-1 and sk-ant-api03-abcdefghijklmnopqrstuv`:    `sent [redacted] and [redacted]`,
		`max_tokens: 5, a task-list-with-a-very-long-name`:             `max_tokens: 5, a task-list-with-a-very-long-name`,
	} {
		if got := policy.Text(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestLearnedValuesAreMaskedWhereNoFieldNamesThem(t *testing.T) {
	policy := redact.NewPolicy(nil, []string{"name", "cvv", "email", "iban"}).Learn(slices.Values([]string{
		`{"name":"Ann","cvv":123,"email":"a@b.example","iban":"DE89370400440532013000"}`, `{"name":["Ann Lee","山田太郎"],"cvv":7}`}))
	for text, want := range map[string]string{
		"Ann Lee, Ann Low and Annual fees": "[redacted], [redacted] Low and Annual fees",
		"123 is wrong; 1234 and 7 are not": "[redacted] is wrong; 1234 and 7 are not",
		"GET /u/a%40b.example":             "GET /u/[redacted]",
		`got "DE8937040044053201..."`:      `got "[redacted]..."`,
		"私は山田太郎です":                         "私は[redacted]です",
		`{"code":123,"a@b.example":true}`:  `{"code":"[redacted]","[redacted]":true}`,
	} {
		if got := policy.Text(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestMaskedJSONStaysJSON(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"{", "}", "[", "]", `"`, `\`, ":", "=", ",", " ", "'", "\n", "<token>", "</token>", "password", `"token"`, "abc", "123", "é", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		data, _ := json.Marshal(map[string]any{text: []any{text, map[string]string{"password": "hunter2" + text}}, "echo": "hunter2" + text})
		policy := redact.Policy{}.Learn(slices.Values([]string{text, string(data)}))
		policy.Text(text)
		if got := policy.JSON(data); !json.Valid(got) || strings.Contains(string(got), `"password":"hunter2`) {
			t.Fatalf("%s became %s", data, got)
		}
	})
}

func TestNamesAsWordsAndPasswordsInURLs(t *testing.T) {
	policy := redact.NewPolicy(nil, []string{"card_number"})
	for text, want := range map[string]string{
		"My Card Number: 4111 1111\nOrder number: 7": "My Card Number: [redacted]\nOrder number: 7",
		"API key = abc and more":                     "API key = [redacted] and more",
		"postgres://ann:hunter2@db:5432/shop":        "postgres://ann:[redacted]@db:5432/shop",
		"http://shop:8080/?to=ann@shop.example":      "http://shop:8080/?to=ann@shop.example",
	} {
		if got := policy.Text(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNamesInXMLAndTables(t *testing.T) {
	policy := redact.NewPolicy(nil, []string{"card_number"})
	for text, want := range map[string]string{
		`<a><ws:Password type="text">hunter2</ws:Password><b>1</b></a>`:  `<a><ws:Password type="text">[redacted]</ws:Password><b>1</b></a>`,
		"<card-number>\n<last>4242</last></card-number><token></token>":  "<card-number>[redacted]</card-number><token></token>",
		"Run login <password> and see <b>this</b>":                       "Run login <password> and see <b>this</b>",
		"name,\"Card Number\"\r\n\"Lee, Ann\",4242\r\nBo,\r\nCy,\"5,5\"": "name,\"Card Number\"\r\n\"Lee, Ann\",[redacted]\r\nBo,\r\nCy,[redacted]",
		"password\tid\nhunter2\t7\n(1 row)\n":                            "password\tid\n[redacted]\t7\n(1 row)\n",
		"Send a name, password\nand nothing else":                        "Send a name, password\nand nothing else",
	} {
		if got := policy.Text(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	learned := policy.Learn(slices.Values([]string{"<token>abc9</token>", "id,card_number\n1,4242"}))
	if got := learned.Text("abc9 and 4242"); got != "[redacted] and [redacted]" {
		t.Errorf("got %q", got)
	}
}
