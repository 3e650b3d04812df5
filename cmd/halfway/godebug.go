// Listeners would default to Multipath TCP, which slows every accept.
//go:debug multipathtcp=0

package main
