package spend

import "github.com/toolgate/toolgate/llm"

// recall answers a request from the model's response cache, if it has one. Nothing is held, and
// the ledger is not told: only the charge says what the reply would have cost.
func (a *Account) recall(model llm.Model, req *llm.Request) (*llm.Reply, Charge) {
	cache, ok := model.(llm.Recaller)
	if !ok {
		return nil, Charge{}
	}
	reply := cache.Recall(req)
	if reply == nil {
		return nil, Charge{}
	}
	prices := a.run.meter.prices
	charge := Charge{Model: prices.billedAs(model.Name(), reply.Model), Cached: &Amounts{Calls: 1, Cost: Cost{Unknown: true}}}
	if isReported(reply.Usage) {
		*charge.Cached = Amounts{}
		for _, share := range prices.bill(terms{model: model.Name(), speed: reply.Usage.Speed}, reply) {
			*charge.Cached = charge.Cached.Add(share.Amounts)
		}
	}
	return reply, charge
}
