package llm

// A Router is a [Model] that can be reached at several upstreams. An agent sends a request to each
// route in turn, for as long as they fail with [Error.FailOver] set, and meters each attempt.
type Router interface {
	// Routes returns at least one route, best first. Last is the upstream that gave the conversation
	// its latest reply, and so has its prompt in the cache. It is empty if there is none.
	Routes(req *Request, last string) []Route
}

// A Route is a model at one upstream.
type Route struct {
	Upstream string
	Model    Model
}

// Routes returns the routes of a [Router]. Any other model is its own only route.
func Routes(model Model, req *Request, last string) []Route {
	if router, ok := model.(Router); ok {
		return router.Routes(req, last)
	}
	return []Route{{Model: model}}
}
