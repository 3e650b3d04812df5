//go:build !unix

package main

// ownerUnlessRoot names nobody, since a service of Windows runs as LocalSystem.
func ownerUnlessRoot(string) (string, error) { return "", nil }
