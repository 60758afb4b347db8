package dashboard

// Patterns returns every route, so that a test of roles cannot miss a new one.
func Patterns() (patterns []string) {
	s := new(Server)
	for _, route := range append(s.pages(), s.apiRoutes()...) {
		patterns = append(patterns, route.pattern)
	}
	return patterns
}
