// Package backup turns stores into one checksummed stream, and that into a store.
//
// A backup is, with numbers as unsigned varints:
//
//	"Halfway backup\r\n"
//	the version of this layout, 1
//	the format version of the store
//	when it was taken, in Unix seconds
//	for each entry: the key's length (not 0), the key, the value's length, the value
//	0
//	the SHA-256 of all the above
package backup

import "time"

const (
	// Magic starts every backup. Its line ending shows up a copy made as text.
	Magic = "Halfway backup\r\n"

	layoutVersion = 1
	bufferSize    = 256 << 10

	// ownKeys starts the keys that describe a store, not what it holds. They are not
	// backed up.
	ownKeys = '!'
)

// Summary describes a backup.
type Summary struct {
	Taken   time.Time `json:"taken"`
	Format  int       `json:"format"`
	Records int64     `json:"records"`
	Bytes   int64     `json:"bytes"`
}
