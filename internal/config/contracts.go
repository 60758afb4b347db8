package config

// AddContracts compiles the config's program again, with further files from a command line and in
// its current time zone. The error is [Faults].
func (c *Config) AddContracts(files ...string) error {
	for _, file := range files {
		c.Contracts = append(c.Contracts, Path{Name: file})
	}
	faults := c.compile()
	if len(faults) == 0 {
		faults = c.convertContext()
	}
	if len(faults) > 0 {
		return c.report(faults)
	}
	return nil
}
