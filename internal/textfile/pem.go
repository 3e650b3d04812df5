package textfile

import (
	"crypto/x509"
	"strings"

	"example.com/halfway/internal/fault"
)

// TidyPEM puts PEM text in the form that encoding/pem reads. People indent it and
// save it with any line ends, while its markers must follow a line feed.
func TidyPEM(text string) []byte {
	var tidy []byte
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		tidy = append(append(tidy, strings.TrimSpace(line)...), '\n')
	}
	return tidy
}

// ReadRoots returns the certificates of a PEM file, which must have one.
func ReadRoots(path string) (*x509.CertPool, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(TidyPEM(text)) {
		return nil, fault.New(fault.Invalid, "%s holds no PEM certificate; give a file with a BEGIN CERTIFICATE line", path)
	}
	return roots, nil
}
