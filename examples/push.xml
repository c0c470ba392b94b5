<mujoco model="pusher">
  <option timestep="0.005"/>
  <visual><quality shadowsize="512"/></visual>
  <worldbody>
    <light pos="0.2 -0.5 1.5" dir="0 0.3 -1" castshadow="false"/>
    <camera name="front" pos="0.19 -0.35 0.5" xyaxes="1 0 0 0 0.82 0.57"/>
    <geom name="floor" type="plane" size="1 1 0.1" rgba="0.6 0.6 0.6 1"/>
    <body name="paddle" pos="0 0 0.035">
      <joint name="slide" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.01 0.08 0.03" rgba="0.9 0.5 0.1 1"/>
    </body>
    <body name="box" pos="0.06 0 0.03">
      <joint name="box" type="slide" axis="1 0 0" frictionloss="1" damping="2"/>
      <geom type="box" size="0.03 0.03 0.029" rgba="0.1 0.3 0.9 1" mass="0.2"/>
    </body>
    <body name="line" pos="0 0 0">
      <!-- A joint, so that the line's place is part of each recorded state. Nothing touches it. -->
      <joint name="line" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.015 0.16 0.001" rgba="0.1 0.8 0.2 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <actuator><position joint="slide" kp="1000" kv="60"/></actuator>
</mujoco>
