package pgtest

import (
	"bytes"
	"os"
	"path/filepath"
)

// Damage spoils the header of each page that holds text, in the tables of the
// database at url but not in their indexes. It restarts the server.
func (s *Server) Damage(url string, text []byte) {
	s.t.Helper()
	const pageSize = 8192
	var files []string
	s.must(Query(url, `SELECT array_agg(pg_relation_filepath(oid)) FROM pg_class WHERE relkind IN ('r', 't') AND oid >= 16384`, &files))
	s.Stop()
	damaged := false
	for _, file := range files {
		path := filepath.Join(s.DataDir(), file)
		data, err := os.ReadFile(path)
		s.must(err)
		for page := data; len(page) > 0; page = page[pageSize:] {
			if bytes.Contains(page[:pageSize], text) {
				copy(page, bytes.Repeat([]byte{0xff}, 24))
				damaged = true
			}
		}
		s.must(os.WriteFile(path, data, 0o600))
	}
	if !damaged {
		s.t.Fatalf("no page holds %q", text)
	}
	s.Restart()
}
