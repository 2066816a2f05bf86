# Played by a model on training variations, with its own thoughts. The observations are those of
# ScienceWorld (Wang et al., 2022; Apache 2.0), with simplifications=easy and with none.
- task: find-non-living-thing/4
  teleporting: |-
    Your task is to find a(n) non-living thing. First, focus on the thing. Then, move it to the yellow box in the kitchen.

    This room is called the hallway. In it, you see:
      the agent
      a substance called air
      a picture
    You also see:
      A door to the art studio (that is open)
      A door to the bedroom (that is open)
      A door to the greenhouse (that is open)
      A door to the kitchen (that is open)
      A door to the living room (that is open)
      A door to the workshop (that is open)
    > think: The yellow box is in the kitchen, and a kitchen has plenty of things that are not alive.
    OK.
    > teleport to kitchen
    You teleport to the kitchen.
    > look around
    This room is called the kitchen. In it, you see:
      the agent
      a substance called air
      a chair. On the chair is: nothing.
      a counter. On the counter is: a bowl (containing a red apple, a banana, an orange, a potato), a drawer.
      a cupboard. The cupboard door is closed.
      a freezer. The freezer door is closed.
      a fridge. The fridge door is closed.
      a glass jar (containing a substance called sodium chloride)
      a lighter
      a oven, which is turned off. The oven door is closed.
      a painting
      a sink, which is turned off. In the sink is: nothing.
      a substance called soap
      a stopwatch, which is deactivated.
      a stove, which is turned off. On the stove is: nothing.
      a table. On the table is: a glass cup (containing nothing).
      a thermometer, currently reading a temperature of 10 degrees celsius
      a yellow box (containing nothing)
    You also see:
      A door to the bathroom (that is open)
      A door to the hallway (that is open)
      A door to the outside (that is open)
    > think: A lighter is not alive, and I can carry it. The task says to focus on it before moving it.
    OK.
    > focus on lighter
    You focus on the lighter.
    > move lighter to yellow box
    You move the lighter to the yellow box.
  walking: |-
    Your task is to find a(n) non-living thing. First, focus on the thing. Then, move it to the yellow box in the kitchen.

    This room is called the hallway. In it, you see:
      the agent
      a substance called air
      a picture
    You also see:
      A door to the art studio (that is closed)
      A door to the bedroom (that is closed)
      A door to the greenhouse (that is closed)
      A door to the kitchen (that is closed)
      A door to the living room (that is closed)
      A door to the workshop (that is closed)
    > think: The yellow box is in the kitchen, and a kitchen has plenty of things that are not alive.
    OK.
    > open door to kitchen
    The door is now open.
    > go to kitchen
    You move to the kitchen.
    > look around
    This room is called the kitchen. In it, you see:
      the agent
      a substance called air
      a chair. On the chair is: nothing.
      a counter. On the counter is: a bowl (containing a red apple, a banana, an orange, a potato), a drawer.
      a cupboard. The cupboard door is closed.
      a freezer. The freezer door is closed.
      a fridge. The fridge door is closed.
      a glass jar (containing a substance called sodium chloride)
      a lighter
      a oven, which is turned off. The oven door is closed.
      a painting
      a sink, which is turned off. In the sink is: nothing.
      a substance called soap
      a stopwatch, which is deactivated.
      a stove, which is turned off. On the stove is: nothing.
      a table. On the table is: a glass cup (containing nothing).
      a thermometer, currently reading a temperature of 10 degrees celsius
      a yellow box (containing nothing)
    You also see:
      A door to the bathroom (that is closed)
      A door to the hallway (that is open)
      A door to the outside (that is closed)
    > think: A lighter is not alive, and I can carry it. The task says to focus on it before moving it.
    OK.
    > focus on lighter
    You focus on the lighter.
    > move lighter to yellow box
    You move the lighter to the yellow box.
- task: chemistry-mix-paint-secondary-color/0
  teleporting: |-
    Your task is to use chemistry to create green paint. When you are done, focus on the green paint.

    This room is called the hallway. In it, you see:
      the agent
      a substance called air
      a picture
    You also see:
      A door to the art studio (that is open)
      A door to the bedroom (that is open)
      A door to the greenhouse (that is open)
      A door to the kitchen (that is open)
      A door to the living room (that is open)
      A door to the workshop (that is open)
    > think: Paint should be in the art studio.
    OK.
    > teleport to art studio
    You teleport to the art studio.
    > look around
    This room is called the art studio. In it, you see:
      the agent
      a substance called air
      a large cupboard. The large cupboard door is closed.
      a paint cupboard. The paint cupboard door is closed.
      a table. On the table is: a jug (containing nothing).
      a wood cup (containing red paint)
      a wood cup (containing blue paint)
      a wood cup (containing yellow paint)
    You also see:
      A door to the hallway (that is open)
    > think: Blue and yellow make green. I will bring the two together in the empty jug.
    OK.
    > pour cup containing blue paint in jug
    You pour the contents of the wood cup into the jug.
    > pour cup containing yellow paint in jug
    You pour the contents of the wood cup into the jug.
    > mix jug
    Blue and yellow paint mix to produce green paint.
    > think: The green paint exists now, so it is safe to focus on it.
    OK.
    > focus on green paint
    You focus on the green paint.
  walking: |-
    Your task is to use chemistry to create green paint. When you are done, focus on the green paint.

    This room is called the hallway. In it, you see:
      the agent
      a substance called air
      a picture
    You also see:
      A door to the art studio (that is closed)
      A door to the bedroom (that is closed)
      A door to the greenhouse (that is closed)
      A door to the kitchen (that is closed)
      A door to the living room (that is closed)
      A door to the workshop (that is closed)
    > think: Paint should be in the art studio.
    OK.
    > open door to art studio
    The door is now open.
    > go to art studio
    You move to the art studio.
    > look around
    This room is called the art studio. In it, you see:
      the agent
      a substance called air
      a large cupboard. The large cupboard door is closed.
      a paint cupboard. The paint cupboard door is closed.
      a table. On the table is: a jug (containing nothing).
      a wood cup (containing red paint)
      a wood cup (containing blue paint)
      a wood cup (containing yellow paint)
    You also see:
      A door to the hallway (that is open)
    > think: Blue and yellow make green. I will bring the two together in the empty jug.
    OK.
    > pour cup containing blue paint in jug
    You pour the contents of the wood cup into the jug.
    > pour cup containing yellow paint in jug
    You pour the contents of the wood cup into the jug.
    > mix jug
    Blue and yellow paint mix to produce green paint.
    > think: The green paint exists now, so it is safe to focus on it.
    OK.
    > focus on green paint
    You focus on the green paint.
- task: use-thermometer/0
  teleporting: |-
    Your task is to measure the temperature of unknown substance B, which is located around the living room. First, focus on the thermometer. Next, focus on the unknown substance B. If the unknown substance B temperature is above 100.0 degrees celsius, place it in the red box. If the unknown substance B temperature is below 100.0 degrees celsius, place it in the green box. The boxes are located around the bathroom.

    This room is called the hallway. In it, you see:
      the agent
      a substance called air
      a picture
    You also see:
      A door to the art studio (that is open)
      A door to the bedroom (that is open)
      A door to the greenhouse (that is open)
      A door to the kitchen (that is open)
      A door to the living room (that is open)
      A door to the workshop (that is open)
    > think: I need the thermometer first. The kitchen is a likely place.
    OK.
    > teleport to kitchen
    You teleport to the kitchen.
    > look around
    This room is called the kitchen. In it, you see:
      the agent
      a substance called air
      a chair. On the chair is: nothing.
      a counter. On the counter is: a bowl (containing a red apple, a banana, an orange, a potato), a drawer.
      a cupboard. The cupboard door is closed.
      a freezer. The freezer door is closed.
      a fridge. The fridge door is closed.
      a glass jar (containing a substance called sodium chloride)
      a lighter
      a oven, which is turned off. The oven door is closed.
      a painting
      a sink, which is turned off. In the sink is: nothing.
      a substance called soap
      a stopwatch, which is deactivated.
      a stove, which is turned off. On the stove is: nothing.
      a table. On the table is: a glass cup (containing nothing).
      a thermometer, currently reading a temperature of 10 degrees celsius
    You also see:
      A door to the bathroom (that is open)
      A door to the hallway (that is open)
      A door to the outside (that is open)
    > pick up thermometer
    You move the thermometer to the inventory.
    > focus on thermometer
    You focus on the thermometer.
    > think: The substance is next. I will take it with me, since the boxes are in another room.
    OK.
    > teleport to living room
    You teleport to the living room.
    > look around
    This room is called the living room. In it, you see:
      the agent
      a substance called air
      a chair. On the chair is: nothing.
      a couch. On the couch is: a white pillow.
      a desk. On the desk is: a drawer.
      a painting
      unknown substance B
    You also see:
      A door to the hallway (that is open)
    > pick up unknown substance B
    You move the unknown substance B to the inventory.
    > focus on unknown substance B
    You focus on the unknown substance B.
    > use thermometer on unknown substance B
    the thermometer measures a temperature of 47 degrees celsius
    > think: That is below 100 degrees, so it belongs in the green box.
    OK.
    > teleport to bathroom
    You teleport to the bathroom.
    > move unknown substance B to green box
    You move the unknown substance B to the green box.
  walking: |-
    Your task is to measure the temperature of unknown substance B, which is located around the living room. First, focus on the thermometer. Next, focus on the unknown substance B. If the unknown substance B temperature is above 100.0 degrees celsius, place it in the red box. If the unknown substance B temperature is below 100.0 degrees celsius, place it in the green box. The boxes are located around the bathroom.

    This room is called the hallway. In it, you see:
      the agent
      a substance called air
      a picture
    You also see:
      A door to the art studio (that is closed)
      A door to the bedroom (that is closed)
      A door to the greenhouse (that is closed)
      A door to the kitchen (that is closed)
      A door to the living room (that is closed)
      A door to the workshop (that is closed)
    > think: I need the thermometer first. The kitchen is a likely place.
    OK.
    > open door to kitchen
    The door is now open.
    > go to kitchen
    You move to the kitchen.
    > look around
    This room is called the kitchen. In it, you see:
      the agent
      a substance called air
      a chair. On the chair is: nothing.
      a counter. On the counter is: a bowl (containing a red apple, a banana, an orange, a potato), a drawer.
      a cupboard. The cupboard door is closed.
      a freezer. The freezer door is closed.
      a fridge. The fridge door is closed.
      a glass jar (containing a substance called sodium chloride)
      a lighter
      a oven, which is turned off. The oven door is closed.
      a painting
      a sink, which is turned off. In the sink is: nothing.
      a substance called soap
      a stopwatch, which is deactivated.
      a stove, which is turned off. On the stove is: nothing.
      a table. On the table is: a glass cup (containing nothing).
      a thermometer, currently reading a temperature of 10 degrees celsius
    You also see:
      A door to the bathroom (that is closed)
      A door to the hallway (that is open)
      A door to the outside (that is closed)
    > pick up thermometer
    You move the thermometer to the inventory.
    > focus on thermometer
    You focus on the thermometer.
    > think: The substance is next. I will take it with me, since the boxes are in another room.
    OK.
    > go to hallway
    You move to the hallway.
    > open door to living room
    The door is now open.
    > go to living room
    You move to the living room.
    > look around
    This room is called the living room. In it, you see:
      the agent
      a substance called air
      a chair. On the chair is: nothing.
      a couch. On the couch is: a white pillow.
      a desk. On the desk is: a drawer.
      a painting
      unknown substance B
    You also see:
      A door to the hallway (that is open)
    > pick up unknown substance B
    You move the unknown substance B to the inventory.
    > focus on unknown substance B
    You focus on the unknown substance B.
    > use thermometer on unknown substance B
    the thermometer measures a temperature of 36 degrees celsius
    > think: That is below 100 degrees, so it belongs in the green box.
    OK.
    > go to hallway
    You move to the hallway.
    > go to kitchen
    You move to the kitchen.
    > open door to bathroom
    The door is now open.
    > go to bathroom
    You move to the bathroom.
    > move unknown substance B to green box
    You move the unknown substance B to the green box.
