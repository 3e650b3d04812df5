// The soak overlays this file on cmd/halfway.
package main

import "example.com/halfway/test/soak/testdata/probe"

func init() { probe.Start() }
