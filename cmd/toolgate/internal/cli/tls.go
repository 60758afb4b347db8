package cli

import "crypto/tls"

// loadTLS returns the settings that --tls-cert and --tls-key give, or nil without them.
func loadTLS(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, usagef("--tls-cert and --tls-key: %v", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}
