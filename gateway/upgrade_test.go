package gateway_test

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

// testdata/format2.json has a conversation as a client of release 0.1.0 had it, and the rows which
// that release's gateway stored for it: a look-up and a refund, each after a hidden turn. It must never change.
func TestAConversationOfAFormatTwoStoreGoesOn(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format2.json")
	ok(t, err)
	t.Run("as stored", func(t *testing.T) { goOnFromFormatTwo(t, fixture) })

	for path, value := range map[string]string{
		"messages.3.tool_calls.-1": `{"id":"toolu_old5","type":"function","function":{"name":"get_order","arguments":"{\"id\":\"A\"}"}}`,
		"messages.-1":              `{"role":"tool","tool_call_id":"toolu_old5","content":` + quoted(ownOrder) + `}`,
		"deliveries.1.data.turn.messages.2.content.-1": `{"id":"toolu_old5","input":{"id":"A"},"name":"get_order","type":"tool_use"}`,
		"deliveries.-1": `{"run":"gw_myejwneyIPZUPFSWS5V3U4UQ","seq":3,"anchor":"toolu_old5","data":{"tool":"get_order","input":{"id":"A"}}}`,
	} {
		fixture, err = sjson.SetRawBytes(fixture, path, []byte(value))
		ok(t, err)
	}
	t.Run("with two calls in the last turn", func(t *testing.T) { goOnFromFormatTwo(t, fixture) })
}

func goOnFromFormatTwo(t *testing.T, fixture []byte) {
	storetest.Each(t, func(t *testing.T, location string) {
		writeFormatTwo(t, location, gjson.GetBytes(fixture, "deliveries").Array())
		r := &rig{t: t, api: tt.New(t), store: storetest.Open(t, location), key: "tg_UEUNETHIZEADT6SKH3PGAONLKT"}
		r.config = gateway.Config{Store: r.store, APIKey: r.api.Key, BaseURL: r.api.URL, Policy: shopPolicy(t)}
		c := r.another().chat(style{openAI: true})
		c.messages = nil
		for _, message := range gjson.GetBytes(fixture, "messages").Array() {
			c.messages = append(c.messages, message.Raw)
		}
		withoutRefund := c.copy()
		withoutRefund.messages = withoutRefund.messages[:3]

		r.api.Add(done)
		c.next()
		contains(t, string(r.last().Body), "first", "313.37", "second", "third", "At most 40", "fourth")

		r.api.Add(tt.Call("refund", `{"id":"A","amount":5}`), done)
		withoutRefund.next().want(t, 200, "Done.")
		contains(t, r.last().Results()[0].Text, "Already refunded.")
	})
}

func writeFormatTwo(t *testing.T, location string, deliveries []gjson.Result) {
	driver, dialect := "sqlite", "sqlite"
	if strings.HasPrefix(location, "postgres") {
		driver, dialect = "pgx", "postgres"
	}
	db, err := sql.Open(driver, location)
	ok(t, err)
	defer db.Close()
	for format := 1; format <= 2; format++ {
		dump, err := os.ReadFile(fmt.Sprintf("../store/testdata/format%d.%s.sql", format, dialect))
		ok(t, err)
		_, err = db.Exec(string(dump))
		ok(t, err)
	}
	for _, row := range deliveries {
		_, err = db.Exec(`INSERT INTO toolgate_deliveries VALUES ($1, $2, 'shop', $3, 1, 4102444800000, $4)`,
			row.Get("run").String(), row.Get("seq").Int(), row.Get("anchor").String(), []byte(row.Get("data").Raw))
		ok(t, err)
	}
}
