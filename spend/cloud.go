package spend

import "github.com/toolgate/toolgate/internal/claudemodel"

// cloudPrice returns the price of a model under the name that it has on Bedrock or Vertex. A global
// endpoint has the Claude API's rates, and any other adds a premium.
func (p Prices) cloudPrice(name string) (Price, bool) {
	model, region, ok := claudemodel.ParseCloudName(name)
	if !ok {
		return Price{}, false
	}
	if price, ok := p.own(model); ok {
		return price, true
	}
	l := listed()[model]
	switch {
	case l == nil, region == "us-gov": // GovCloud has rates of its own
		return Price{}, false
	case region != claudemodel.GlobalRegion && p.hasRegionalPremium(model):
		return l.price.withRegionalPremium(), true
	}
	return l.price, true
}

// withRegionalPremium is exact for the listed rates, which are whole thousandths of a dollar.
func (p Price) withRegionalPremium() Price {
	for _, rate := range []*USD{&p.Input, &p.Output, &p.CacheRead, &p.CacheWrite5m, &p.CacheWrite1h} {
		*rate = *rate * usGeoPercent / 100
	}
	if p.Long != nil {
		p.Long = new(p.Long.withRegionalPremium())
	}
	return p
}

// namesRegion reports whether a model's name says where it ran, so that its price covers that already.
func namesRegion(name string) bool {
	_, _, ok := claudemodel.ParseCloudName(name)
	return ok
}
