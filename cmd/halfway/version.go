package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/store"
)

// release is set by the linker for a packaged build.
var release string

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v := struct {
				Version     string `json:"version"`
				Go          string `json:"go"`
				Platform    string `json:"platform"`
				StoreFormat int    `json:"storeFormat"`
			}{programVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, store.FormatVersion}
			return a.printLine(v, "halfway %s (%s, %s, store format %d)", v.Version, v.Go, v.Platform, v.StoreFormat)
		},
	}
}

// programVersion is the release, or else what the go command recorded: a tag or a commit.
func programVersion() string {
	recorded := "devel"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		recorded = cmp.Or(info.Main.Version, recorded)
	}
	return cmp.Or(release, recorded)
}
