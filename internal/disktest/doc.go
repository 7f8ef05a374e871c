// Package disktest spares tests the cost of a real disk, and gives them one that they can fill.
package disktest
