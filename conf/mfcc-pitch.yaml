# The preset `mfcc`, with two more columns: voicing and log pitch.
use-energy: false
pitch: true
