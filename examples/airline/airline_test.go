package airline_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/toolgatetest"
)

type history = []toolgatetest.Past

var context = toolgate.Context{"now": "2024-05-15T15:00:00"}

func load(t testing.TB) *ape.Program {
	program, err := ape.Load("airline.ape")
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func user(membership string) toolgatetest.Past {
	return toolgatetest.Past{Tool: "get_user_details", Input: `{"user_id":"ann"}`, Output: fmt.Sprintf(
		`{"membership":%q,"payment_methods":{"credit_card_1":{},"credit_card_2":{},"certificate_1":{}}}`, membership)}
}

// reservation returns the lookup of a trip for two, with each old text replaced by the new one after it.
func reservation(changes ...string) toolgatetest.Past {
	return toolgatetest.Past{Tool: "get_reservation_details", Input: `{"reservation_id":"R1"}`, Output: strings.NewReplacer(changes...).Replace(
		`{"reservation_id":"R1","user_id":"ann","origin":"JFK","destination":"SEA","flight_type":"one_way","cabin":"economy",
		"flights":[{"flight_number":"F1","date":"2024-05-20","origin":"JFK","destination":"SEA"}],
		"passengers":[{},{}],"created_at":"2024-05-01T09:00:00","total_baggages":2,"insurance":"no"}`)}
}

var (
	direct = toolgatetest.Past{Tool: "search_direct_flight", Input: `{"date":"2024-05-21"}`,
		Output: `[{"flight_number":"F2","origin":"JFK","destination":"SEA","prices":{"economy":100}},
		{"flight_number":"F5","origin":"SEA","destination":"JFK","prices":{"economy":100}}]`}
	oneStop = toolgatetest.Past{Tool: "search_onestop_flight", Input: `{}`,
		Output: `[[{"flight_number":"F3","date":"2024-05-21","origin":"JFK","destination":"ATL","prices":{"economy":40}},
		{"flight_number":"F4","date":"2024-05-21","origin":"ATL","destination":"SEA","prices":{"economy":50}}]]`}
)

func flights(numbers ...string) string {
	var list []string
	for _, number := range numbers {
		number, day, _ := strings.Cut(number, "@")
		list = append(list, fmt.Sprintf(`{"flight_number":%q,"date":"2024-05-%s"}`, number, cmp.Or(day, "21")))
	}
	return "[" + strings.Join(list, ",") + "]"
}

func TestRules(t *testing.T) {
	book := func(changes ...string) string {
		return "book_reservation " + strings.NewReplacer(changes...).Replace(`{"user_id":"ann","cabin":"economy","flights":`+flights("F2")+
			`,"passengers":[{}],"payment_methods":[{"payment_id":"credit_card_1","amount":100}],"total_baggages":1,"nonfree_baggages":0,"insurance":"no"}`)
	}
	change := func(cabin, payment string, numbers ...string) string {
		return fmt.Sprintf(`update_reservation_flights {"reservation_id":"R1","cabin":%q,"payment_id":%q,"flights":%s}`, cabin, payment, flights(numbers...))
	}
	move := func(numbers ...string) string { return change("economy", "credit_card_1", numbers...) }
	bags := func(total int, payment string) string {
		return fmt.Sprintf(`update_reservation_baggages {"reservation_id":"R1","total_baggages":%d,"payment_id":%q}`, total, payment)
	}
	certificate := func(amount int) string { return fmt.Sprintf(`send_certificate {"user_id":"ann","amount":%d}`, amount) }
	const cancel = `cancel_reservation {"reservation_id":"R1"}`
	regular, basic, roundTrip := user("regular"), reservation("economy", "basic_economy"), reservation("one_way", "round_trip")
	known := history{regular, reservation(), direct, oneStop}
	// The update's result still shows the old cabin.
	recabin := func(from, to string) history {
		_, input, _ := strings.Cut(change(to, "credit_card_1", "F1@20"), " ")
		before := reservation("economy", from)
		return history{before, direct, {Tool: "update_reservation_flights", Input: input, Output: before.Output}}
	}

	tools := load(t).Checked()
	for _, test := range []struct {
		name, call string
		history    history
		rule       string // empty if the call is admitted
	}{
		{"a booking", book(), known, ""},
		{"booking for an unknown user", book(), history{direct}, "lookup"},
		{"booking for another user", book("ann", "bob"), known, "lookup"},
		{"five passengers", book("[{}]", "[{},{},{},{},{}]", "100", "500"), known, ""},
		{"six passengers", book("[{}]", "[{},{},{},{},{},{}]", "100", "600"), known, "passengers"},
		{"two credit cards", book("100}", `50},{"payment_id":"credit_card_2","amount":50}`), known, "payment-mix"},
		{"booking with a stranger's card", book("card_1", "card_9"), known, "payment-in-profile"},
		{"insurance unpaid", book(`"no"`, `"yes"`), known, "payment-total"},
		{"insurance and a bag paid", book(`"no"`, `"yes"`, "100", "180", `s":1`, `s":2`, `s":0`, `s":1`), known, ""},
		{"one-stop fares", book(flights("F2"), flights("F3", "F4"), "100", "90"), known, ""},
		{"fares never seen", book("100", "1"), history{regular}, ""},
		{"a bag too many", book(`s":1`, `s":2`), known, "bag-allowance"},
		{"a gold member's bags", book(`s":1`, `s":3`), history{user("gold"), direct}, ""},

		{"cancelling unseen", cancel, history{regular}, "lookup"},
		{"cancelling after a failed lookup", cancel, history{{Tool: "get_reservation_details", Input: `{"reservation_id":"R1"}`, NoResult: true}}, "lookup"},
		{"cancelling economy", cancel, known, "cancel-eligible"},
		{"cancelling at 24 hours", cancel, history{reservation("01T09:00:00", "14T15:00:00")}, ""},
		{"cancelling a second later", cancel, history{reservation("01T09:00:00", "14T14:59:59")}, "cancel-eligible"},
		{"cancelling on the day, insured", cancel, history{reservation(`"no"`, `"yes"`, "05-20", "05-15")}, ""},
		{"cancelling what was flown", cancel, history{reservation("economy", "business", "05-20", "05-14")}, "cancel-not-flown"},
		{"cancelling after an upgrade", cancel, recabin("economy", "business"), ""},
		{"cancelling after a downgrade", cancel, recabin("business", "economy"), "cancel-eligible"},

		{"a direct change", move("F2"), known, ""},
		{"a one-stop change", move("F3", "F4"), known, ""},
		{"changing unseen", move("F2"), history{direct}, "lookup"},
		{"changing basic economy", move("F2"), history{basic, direct}, "basic-economy"},
		{"upgrading basic economy", move("F1@20"), history{basic}, ""},
		{"changing after an upgrade", move("F2"), recabin("basic_economy", "economy"), ""},
		{"changing by certificate", change("economy", "certificate_1", "F2"), known, "change-payment"},
		{"changing with a stranger's card", change("economy", "gift_card_9", "F2"), known, "payment-in-profile"},
		{"changing with the user unseen", change("economy", "gift_card_9", "F2"), history{reservation(), direct}, ""},
		{"an invented flight", move("F9"), known, "known-flights"},
		{"a flight on another day", move("F2@22"), known, "known-flights"},
		{"stopping short", move("F3"), known, "same-route"},
		{"starting elsewhere", move("F4"), known, "same-route"},
		{"adding a return", move("F2", "F5"), known, "same-route"},
		{"a round trip", move("F2", "F5"), history{roundTrip, direct}, ""},
		{"dropping the return", move("F2"), history{roundTrip, direct}, "same-route"},

		{"more bags", bags(3, "credit_card_1"), known, ""},
		{"fewer bags", bags(1, "credit_card_1"), known, "bags-kept"},
		{"bags on a stranger's card", bags(3, "credit_card_9"), known, "payment-in-profile"},
		{"bags unseen", bags(3, "credit_card_1"), nil, "lookup"},
		{"other passengers", `update_reservation_passengers {"reservation_id":"R1","passengers":[{},{}]}`, known, ""},
		{"fewer passengers", `update_reservation_passengers {"reservation_id":"R1","passengers":[{}]}`, known, "passengers"},

		{"a certificate for a delay", certificate(100), history{user("silver"), reservation()}, ""},
		{"a certificate for the insured", certificate(200), history{regular, reservation(`"no"`, `"yes"`)}, ""},
		{"a certificate for a regular member", certificate(100), known, "certificate"},
		{"a certificate of another amount", certificate(150), history{user("gold"), reservation()}, "certificate"},
		{"a certificate on another's reservation", certificate(100), history{user("gold"), reservation("ann", "bob")}, "certificate"},
		{"a certificate for an unknown user", certificate(100), history{reservation()}, "lookup"},
	} {
		t.Run(test.name, func(t *testing.T) {
			tool, input, _ := strings.Cut(test.call, " ")
			c := toolgatetest.Case{Tool: tool, Input: input, Context: context, History: test.history}
			if test.rule == "" {
				toolgatetest.Admits(t, tools, c)
			} else {
				toolgatetest.Refuses(t, tools, c, test.rule)
			}
		})
	}
}
