package textfile_test

import (
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/textfile"
)

func TestRootsAreReadHoweverTheyWereSaved(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	clean := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	path := filepath.Join(t.TempDir(), "ca.pem")
	assert.OK(t, textfile.Write(path, clean, 0o600))
	want := assert.Must(textfile.ReadRoots(path))(t)

	for _, lineEnd := range []string{"\r\n", "\r", "\n    ", " \n\n"} {
		assert.OK(t, textfile.Write(path, "\ufeff"+strings.ReplaceAll("Our CA\n"+clean, "\n", lineEnd), 0o600))
		if got, err := textfile.ReadRoots(path); err != nil || !got.Equal(want) {
			t.Errorf("with the line end %q: %v", lineEnd, err)
		}
	}
	assert.OK(t, textfile.Write(path, "something else", 0o600))
	if _, err := textfile.ReadRoots(path); !errors.Is(err, fault.Invalid) {
		t.Errorf("a file without a certificate: %v", err)
	}
}
