package main

// event is a line that a long-running command prints under --json.
type event struct {
	Event   string `json:"event"`
	Address string `json:"address,omitempty"`

	Host  string `json:"host,omitempty"`
	Admin string `json:"admin,omitempty"`

	Path        string `json:"path,omitempty"`
	Target      string `json:"target,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	URL         string `json:"url,omitempty"`
	Inspector   string `json:"inspector,omitempty"`

	Route   string `json:"route,omitempty"`
	Carrier string `json:"carrier,omitempty"`
}
