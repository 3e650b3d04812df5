package schema

import "example.com/halfway/internal/wire"

// SummaryPath answers a GET with a Summary.
const SummaryPath = wire.APIPrefix + "summary"

// MaxSummaryRows keeps a Summary small, however many entities there are.
const MaxSummaryRows = 100

// Figures are those of an entity, or the sums of several.
type Figures struct {
	Entities    int64 `json:"entities"`
	Active      int64 `json:"active"`
	Scheduled   int64 `json:"scheduled"`
	DeadLetters int64 `json:"deadLetters"`
	Events      int64 `json:"events"` // retained by hubs
	Bytes       int64 `json:"bytes"`
	Receivers   int64 `json:"receivers"`
	// Sent and Completed start again when the namespace is loaded, or moves to another node.
	Sent      uint64 `json:"sent"`
	Completed uint64 `json:"completed"`
}

// Summary describes the entities at or beneath a name.
type Summary struct {
	Total   Figures      `json:"total"`
	Matches int          `json:"matches"`
	Rows    []SummaryRow `json:"rows"` // the fullest of the matches
}

// SummaryRow is one entity of a Summary.
type SummaryRow struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	Figures
}
