# Our demonstrations, model-written, each played to full reward in a shop of nine invented products.
- transcript: |-
    WebShop [SEP] Instruction: [SEP] Find me bar stools with faux leather, solid wood with size: 30 inch, and price lower than 120.00 dollars [SEP] Search
    Thought: I need a bar stool of faux leather and solid wood.
    Action: search[faux leather bar stool, solid wood]
    Observation: Instruction: [SEP] Find me bar stools with faux leather, solid wood with size: 30 inch, and price lower than 120.00 dollars [SEP] Back to Search [SEP] Page 1 (Total results: 4) [SEP] Next > [SEP] B0K4TR81QX [SEP] Halden Retro Bar Stool, Faux Leather Seat, Backless, for Kitchen Counter [SEP] $84.0 [SEP] B0F9HC30ZE [SEP] Replacement Wood Legs for a Stool or Bench [SEP] $21.5 [SEP] B0M2WD57LA [SEP] Orrin Velvet Bar Stool with Brass Legs, Set of 2 [SEP] $219.0 [SEP] B0H6VZ48CN [SEP] Brushed Nickel Towel Bar, 24 Inch [SEP] $27.95
    Thought: The first result is such a stool, and its price is under the limit.
    Action: click[b0k4tr81qx]
    Observation: Instruction: [SEP] Find me bar stools with faux leather, solid wood with size: 30 inch, and price lower than 120.00 dollars [SEP] Back to Search [SEP] < Prev [SEP] size [SEP] 24 inch [SEP] 30 inch [SEP] Halden Retro Bar Stool, Faux Leather Seat, Backless, for Kitchen Counter [SEP] Price: $84.0 [SEP] Rating: N.A. [SEP] Description [SEP] Features [SEP] Reviews [SEP] Buy Now
    Thought: The title does not mention solid wood. The features may.
    Action: click[features]
    Observation: Instruction: [SEP] Find me bar stools with faux leather, solid wood with size: 30 inch, and price lower than 120.00 dollars [SEP] Back to Search [SEP] < Prev [SEP] Legs of solid wood [SEP] Easy clean seat [SEP] Holds up to 250 lb
    Thought: It has solid wood legs. I return to the product.
    Action: click[< prev]
    Observation: Instruction: [SEP] Find me bar stools with faux leather, solid wood with size: 30 inch, and price lower than 120.00 dollars [SEP] Back to Search [SEP] < Prev [SEP] size [SEP] 24 inch [SEP] 30 inch [SEP] Halden Retro Bar Stool, Faux Leather Seat, Backless, for Kitchen Counter [SEP] Price: $84.0 [SEP] Rating: N.A. [SEP] Description [SEP] Features [SEP] Reviews [SEP] Buy Now
    Thought: The instruction asks for size 30 inch.
    Action: click[30 inch]
    Observation: Instruction: [SEP] Find me bar stools with faux leather, solid wood with size: 30 inch, and price lower than 120.00 dollars [SEP] Back to Search [SEP] < Prev [SEP] size [SEP] 24 inch [SEP] 30 inch [SEP] Halden Retro Bar Stool, Faux Leather Seat, Backless, for Kitchen Counter [SEP] Price: $84.0 [SEP] Rating: N.A. [SEP] Description [SEP] Features [SEP] Reviews [SEP] Buy Now
    Thought: The size is chosen, and nothing else is asked for.
    Action: click[buy now]
- transcript: |-
    WebShop [SEP] Instruction: [SEP] Find me machine washable cushion covers for living room with color: quiet harbor, and price lower than 20.00 dollars [SEP] Search
    Thought: I need a washable cushion cover for a living room.
    Action: search[machine washable cushion cover living room]
    Observation: Instruction: [SEP] Find me machine washable cushion covers for living room with color: quiet harbor, and price lower than 20.00 dollars [SEP] Back to Search [SEP] Page 1 (Total results: 3) [SEP] Next > [SEP] B0P7NS62VB [SEP] Tavish Machine Washable Cushion Cover for Living Room, Plain Linen [SEP] $13.99 [SEP] B0C5JY94RD [SEP] Wrenfield Cushion Cover, Quiet Harbor and Other Prints [SEP] $9.49 [SEP] B0X8EG16TU [SEP] Feather Cushion Pad, 18 Inch, Pack of 2 [SEP] $24.0
    Thought: This cover is machine washable, and within the price.
    Action: click[b0p7ns62vb]
    Observation: Instruction: [SEP] Find me machine washable cushion covers for living room with color: quiet harbor, and price lower than 20.00 dollars [SEP] Back to Search [SEP] < Prev [SEP] size [SEP] 16 x 16 [SEP] 20 x 20 [SEP] Tavish Machine Washable Cushion Cover for Living Room, Plain Linen [SEP] Price: $13.99 [SEP] Rating: N.A. [SEP] Description [SEP] Features [SEP] Reviews [SEP] Buy Now
    Thought: It does not come in "quiet harbor". I will search for that.
    Action: click[back to search]
    Observation: WebShop [SEP] Instruction: [SEP] Find me machine washable cushion covers for living room with color: quiet harbor, and price lower than 20.00 dollars [SEP] Search
    Thought: This time I name the design.
    Action: search[cushion cover quiet harbor]
    Observation: Instruction: [SEP] Find me machine washable cushion covers for living room with color: quiet harbor, and price lower than 20.00 dollars [SEP] Back to Search [SEP] Page 1 (Total results: 3) [SEP] Next > [SEP] B0C5JY94RD [SEP] Wrenfield Cushion Cover, Quiet Harbor and Other Prints [SEP] $9.49 [SEP] B0P7NS62VB [SEP] Tavish Machine Washable Cushion Cover for Living Room, Plain Linen [SEP] $13.99 [SEP] B0X8EG16TU [SEP] Feather Cushion Pad, 18 Inch, Pack of 2 [SEP] $24.0
    Thought: The first result names the design, and costs $9.49.
    Action: click[b0c5jy94rd]
    Observation: Instruction: [SEP] Find me machine washable cushion covers for living room with color: quiet harbor, and price lower than 20.00 dollars [SEP] Back to Search [SEP] < Prev [SEP] color [SEP] autumn fields [SEP] quiet harbor [SEP] Wrenfield Cushion Cover, Quiet Harbor and Other Prints [SEP] Price: $9.49 [SEP] Rating: N.A. [SEP] Description [SEP] Features [SEP] Reviews [SEP] Buy Now
    Thought: This one has the color.
    Action: click[quiet harbor]
    Observation: Instruction: [SEP] Find me machine washable cushion covers for living room with color: quiet harbor, and price lower than 20.00 dollars [SEP] Back to Search [SEP] < Prev [SEP] color [SEP] autumn fields [SEP] quiet harbor [SEP] Wrenfield Cushion Cover, Quiet Harbor and Other Prints [SEP] Price: $9.49 [SEP] Rating: N.A. [SEP] Description [SEP] Features [SEP] Reviews [SEP] Buy Now
    Thought: The color is chosen, and the price is fine.
    Action: click[buy now]
- transcript: |-
    WebShop [SEP] Instruction: [SEP] Find me vanity lights with brushed nickel, clear glass with size: 3-light, and price lower than 150.00 dollars [SEP] Search
    Thought: I need a vanity light in brushed nickel with clear glass.
    Action: search[brushed nickel vanity light clear glass]
    Observation: Instruction: [SEP] Find me vanity lights with brushed nickel, clear glass with size: 3-light, and price lower than 150.00 dollars [SEP] Back to Search [SEP] Page 1 (Total results: 3) [SEP] Next > [SEP] B0D3QA75MK [SEP] Lumley Vanity Light in Brushed Nickel with Clear Glass Shades [SEP] $112.0 [SEP] B0S1LB23WY [SEP] Clear Glass Shade for a Pendant Light [SEP] $16.0 [SEP] B0H6VZ48CN [SEP] Brushed Nickel Towel Bar, 24 Inch [SEP] $27.95
    Thought: The first result has all of that, and is within the price.
    Action: click[b0d3qa75mk]
    Observation: Instruction: [SEP] Find me vanity lights with brushed nickel, clear glass with size: 3-light, and price lower than 150.00 dollars [SEP] Back to Search [SEP] < Prev [SEP] size [SEP] 2-light [SEP] 3-light [SEP] Lumley Vanity Light in Brushed Nickel with Clear Glass Shades [SEP] Price: $112.0 [SEP] Rating: N.A. [SEP] Description [SEP] Features [SEP] Reviews [SEP] Buy Now
    Thought: There are two sizes, and I need 3-light.
    Action: click[3-light]
    Observation: Instruction: [SEP] Find me vanity lights with brushed nickel, clear glass with size: 3-light, and price lower than 150.00 dollars [SEP] Back to Search [SEP] < Prev [SEP] size [SEP] 2-light [SEP] 3-light [SEP] Lumley Vanity Light in Brushed Nickel with Clear Glass Shades [SEP] Price: $112.0 [SEP] Rating: N.A. [SEP] Description [SEP] Features [SEP] Reviews [SEP] Buy Now
    Thought: That was the only option.
    Action: click[buy now]
