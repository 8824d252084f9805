//go:build plugins

package main

import "plugin"

func init() { checks["plugin"] = func() { must(plugin.Open("plugin.so")) } }
